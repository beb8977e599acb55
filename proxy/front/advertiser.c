#include "proxy/front/advertiser.h"

#include "proxy/base/clock.h"
#include "proxy/base/descriptors.h"
#include "proxy/base/log.h"

#define INTERVAL (10 * SECOND)

static void
try_to_register(void *argument)
{
	struct advertiser *advertiser = argument;
	int64_t began_at = clock_now();
	enum registration outcome = rpcbind_register(advertiser->port, advertiser->ipv6);

	/* An attempt that lacked a descriptor says nothing about rpcbind. */
	if (!advertiser->tried || !descriptors_ran_out_since(began_at))
		advertiser->outcome = outcome;
}

static void
finish(void *argument)
{
	struct advertiser *advertiser = argument;
	bool first = !advertiser->tried;

	if (advertiser->stopped)
		return;
	if (first || advertiser->outcome != advertiser->registration)
		log_info("%s", registration_text(advertiser->outcome));
	advertiser->registration = advertiser->outcome;
	advertiser->tried = true;
	advertiser->busy = false;
	advertiser->due = clock_now() + INTERVAL;
	if (first)
		advertiser->tried_once(advertiser);
}

void
advertiser_tick(struct advertiser *advertiser, int64_t now)
{
	if (advertiser->busy || advertiser->stopped || now < advertiser->due)
		return;
	advertiser->busy = true;
	jobs_add(advertiser->jobs, try_to_register, finish, advertiser);
}

static void
unregister(void *argument)
{
	const struct advertiser *advertiser = argument;

	rpcbind_unregister(advertiser->port);
}

void
advertiser_stop(struct advertiser *advertiser)
{
	advertiser->stopped = true;
	jobs_add(advertiser->jobs, unregister, finish, advertiser);
}
