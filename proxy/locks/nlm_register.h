/*
 * Opens our lock manager's port and keeps it listed in rpcbind, which may start or restart at any
 * time. lockd takes the entry whenever it starts, which is at the first mount that has locks. While
 * the entry cannot be had, the registrar sees to it that locks fail. Main thread.
 */
#ifndef PROXY_LOCKS_NLM_REGISTER_H
#define PROXY_LOCKS_NLM_REGISTER_H

#include "proxy/lib/workqueue.h"
#include "proxy/locks/lockd.h"
#include "proxy/locks/nlm_peer.h"
#include "proxy/locks/rpcb_cleanup.h"

/* Only the job may use this while the registrar is busy. */
struct nlm_register_work {
	unsigned lock_port;
	bool may_register;
	bool needed; /* there is a use for a lock manager; it never goes back to false */
	uint16_t own_lockd_ports[2];

	struct daemon_ports ours; /* its `nlm` is 0 until `ports` are open */
	struct listen_sockets ports;
	struct nlm_rpcb_state rpcb;
	enum nlm_rpcb_status status;
	int reset_error;       /* see misrouted_reset_conns() */
	int64_t pending_since; /* of an upcall that we may have to answer; else 0 */
};

struct nlm_register {
	/* Set by the owner, which must keep the registrar until the jobs have finished. */
	struct workqueue *workqueue;
	struct lockd *lockd;           /* whose ports it keeps up to date */
	struct nlm_listener *listener; /* which get the sockets that it opens */

	bool serving;      /* rpcbind leads the kernel to us */
	const char *error; /* why locks cannot work, and the way out; or NULL */

	const struct rpcb_cleanup *cleanup;
	struct nlm_register_work work;
	bool started, needed, busy, stopped;
	int64_t next_check_at;
};

/* Under locks = local it takes the entry only once a mount sends lock calls. */
void nlm_register_start(struct nlm_register *reg, const struct config *config,
			const struct rpcb_cleanup *cleanup);

void nlm_register_tick(struct nlm_register *reg, int64_t now);

/* After a change of the mount table. `wanted` says that a mount of ours sends lock calls. */
void nlm_register_check_now(struct nlm_register *reg, bool needed);

/* Adds a last job, which gives the entries back. */
void nlm_register_stop(struct nlm_register *reg);

#endif
