#include "proxy/front/rpcbind_registration.h"

#include "proxy/lib/clock.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"

#define REGISTER_INTERVAL (10 * SECOND)

static void
register_work(void *argument)
{
	struct rpcbind_registration *registration = argument;
	int64_t started_at = clock_now();
	enum rpcbind_status status = rpcbind_register(registration->port, registration->ipv6);

	/* An attempt that lacked a descriptor says nothing about rpcbind. */
	if (!registration->attempted || !fd_shortage_since(started_at))
		registration->attempt_status = status;
}

static void
work_done(void *argument)
{
	struct rpcbind_registration *registration = argument;
	bool first = !registration->attempted;

	if (registration->stopped)
		return;
	if (first || registration->attempt_status != registration->status)
		log_info("%s", rpcbind_status_text(registration->attempt_status));
	registration->status = registration->attempt_status;
	registration->attempted = true;
	registration->busy = false;
	registration->next_attempt_at = clock_now() + REGISTER_INTERVAL;
	if (first)
		registration->first_attempt_done(registration);
}

void
rpcbind_tick(struct rpcbind_registration *registration, int64_t now)
{
	if (registration->busy || registration->stopped || now < registration->next_attempt_at)
		return;
	registration->busy = true;
	workqueue_add(registration->workqueue, register_work, work_done, registration);
}

static void
unregister_work(void *argument)
{
	const struct rpcbind_registration *registration = argument;

	rpcbind_unregister(registration->port);
}

void
rpcbind_stop(struct rpcbind_registration *registration)
{
	registration->stopped = true;
	workqueue_add(registration->workqueue, unregister_work, work_done, registration);
}
