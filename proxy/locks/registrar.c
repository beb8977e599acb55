#include "proxy/locks/registrar.h"

#include <errno.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/locks/strays.h"

#define INTERVAL SECOND

static void
take(void *argument)
{
	struct registrar *registrar = argument;

	registrar->outcome = entries_take(registrar->ours, &registrar->memory);
	registrar->reset_error = 0;
	for (int ipv6 = 0; ipv6 < 2 && registrar->outcome == STANDING_HELD; ipv6++) {
		uint16_t port = registrar->memory.lockd.tcp[ipv6];
		int error = port != 0 ? strays_reset(ipv6, port, registrar->spared[ipv6]) : 0;

		if (error != 0)
			registrar->reset_error = error;
	}
}

const char *
registrar_trouble(const struct registrar *registrar)
{
	if (registrar->stray_error == EPERM)
		return "the kernel is connected to its own lockd, where locks hang; give nfsplusd "
		       "CAP_NET_ADMIN, with which it resets that connection";
	if (registrar->stray_error != 0)
		return "the kernel is connected to its own lockd, where locks hang, and has no "
		       "CONFIG_INET_DIAG_DESTROY to reset that; unmount all mounts of localhost, "
		       "and mount them again";
	return standing_trouble(registrar->standing);
}

static void
finish(void *argument)
{
	struct registrar *registrar = argument;
	const char *before = registrar_trouble(registrar), *trouble;

	if (registrar->stopped)
		return;
	registrar->standing = registrar->outcome;
	registrar->stray_error = registrar->reset_error;
	trouble = registrar_trouble(registrar);
	if (trouble != before && trouble == NULL)
		log_info("the kernel can reach our lock manager");
	else if (trouble != before)
		log_warning("locks = nas cannot work: %s", trouble);
	registrar->lockd->ports = registrar->memory.lockd;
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
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		registrar->spared[ipv6] = lockd_source_port(registrar->lockd, ipv6);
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
