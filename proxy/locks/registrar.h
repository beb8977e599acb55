/*
 * Opens our lock manager's port and keeps it listed in rpcbind, which may start or restart at any
 * time. lockd takes the entry whenever it starts, which is at the first mount that has locks. While
 * the entry cannot be had, the registrar sees to it that locks fail. Main thread.
 */
#ifndef PROXY_LOCKS_REGISTRAR_H
#define PROXY_LOCKS_REGISTRAR_H

#include "proxy/base/jobs.h"
#include "proxy/locks/guardian.h"
#include "proxy/locks/lockd.h"
#include "proxy/locks/peers.h"

/* Only the job may use this while the registrar is busy. */
struct registrar_job {
	unsigned lock_port;
	bool may_register;
	bool wanted; /* there is a use for a lock manager; it never goes back to false */
	uint16_t spared[2];

	struct our_ports ours; /* its `nlm` is 0 until `ports` are open */
	struct listen_sockets ports;
	struct entries_memory memory;
	enum standing standing;
	int stray_error;       /* see strays_reset() */
	int64_t pending_since; /* of an upcall that we may have to answer; else 0 */
};

struct registrar {
	/* Set by the owner, which must keep the registrar until the jobs have finished. */
	struct workqueue *jobs;
	struct lockd *lockd; /* whose ports it keeps up to date */
	struct peers *peers; /* which get the sockets that it opens */

	bool serving;        /* rpcbind leads the kernel to us */
	const char *trouble; /* why locks cannot work, and the way out; or NULL */

	const struct guardian *guardian;
	struct registrar_job job;
	bool started, wanted, busy, stopped;
	int64_t due;
};

/* Under locks = local it takes the entry only once a mount sends lock calls. */
void registrar_start(struct registrar *registrar, const struct config *config,
		     const struct guardian *guardian);

void registrar_tick(struct registrar *registrar, int64_t now);

/* After a change of the mount table. `wanted` says that a mount of ours sends lock calls. */
void registrar_hurry(struct registrar *registrar, bool wanted);

/* Adds a last job, which gives the entries back. */
void registrar_stop(struct registrar *registrar);

#endif
