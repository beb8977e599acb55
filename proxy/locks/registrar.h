/*
 * Keeps our lock manager listed in rpcbind. lockd takes the entry whenever it starts, which is at
 * the first mount that has locks. Main thread.
 */
#ifndef PROXY_LOCKS_REGISTRAR_H
#define PROXY_LOCKS_REGISTRAR_H

#include "proxy/base/jobs.h"
#include "proxy/locks/lockd.h"

struct registrar {
	/* Set by the owner, which must keep the registrar until the jobs have finished. */
	struct our_ports ours;
	struct jobs *jobs;
	struct lockd *lockd; /* whose ports it keeps up to date */

	enum standing standing;
	int stray_error; /* see strays_reset() */

	/* The job's. */
	uint16_t spared[2];
	int reset_error;
	enum standing outcome;
	struct entries_memory memory;
	bool busy, stopped;
	int64_t due;
};

/* Waits for rpcbind. Returns false, and says why, if this host cannot have locks on the NAS. */
bool registrar_start(struct registrar *registrar);

void registrar_tick(struct registrar *registrar, int64_t now);

/* What status is to warn of, or NULL. */
const char *registrar_trouble(const struct registrar *registrar);

/* After a mount. */
void registrar_hurry(struct registrar *registrar);

/* Adds a last job, which gives the entries back. */
void registrar_stop(struct registrar *registrar);

#endif
