#include "proxy/locks/registrar.h"

#include "proxy/base/clock.h"
#include "proxy/base/log.h"

#define INTERVAL SECOND

static void
take(void *argument)
{
	struct registrar *registrar = argument;

	registrar->outcome = entries_take(registrar->ours, &registrar->memory);
}

static void
finish(void *argument)
{
	struct registrar *registrar = argument;

	if (registrar->stopped)
		return;
	if (registrar->outcome != registrar->standing && registrar->outcome == STANDING_HELD)
		log_info("rpcbind lists our lock manager");
	else if (registrar->outcome != registrar->standing)
		log_warning("locks = nas cannot work: %s", standing_trouble(registrar->outcome));
	registrar->standing = registrar->outcome;
	*registrar->lockd = registrar->memory.lockd;
	registrar->busy = false;
	registrar_tick(registrar, clock_now());
}

bool
registrar_start(struct registrar *registrar)
{
	take(registrar);
	if (registrar->outcome == STANDING_NFS_SERVER ||
	    registrar->outcome == STANDING_LOCK_MANAGER) {
		log_error("locks = nas is refused: %s", standing_trouble(registrar->outcome));
		return false;
	}
	registrar->due = clock_now() + INTERVAL;
	finish(registrar);
	return true;
}

void
registrar_tick(struct registrar *registrar, int64_t now)
{
	if (registrar->busy || registrar->stopped || now < registrar->due)
		return;
	registrar->busy = true;
	registrar->due = now + INTERVAL;
	jobs_add(registrar->jobs, take, finish, registrar);
}

void
registrar_hurry(struct registrar *registrar)
{
	registrar->due = 0;
	registrar_tick(registrar, clock_now());
}

static void
give_back(void *argument)
{
	const struct registrar *registrar = argument;

	entries_give_back(registrar->ours);
}

void
registrar_stop(struct registrar *registrar)
{
	registrar->stopped = true;
	jobs_add(registrar->jobs, give_back, finish, registrar);
}
