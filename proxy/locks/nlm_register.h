/*
 * Opens our lock manager's port and keeps it registered with rpcbind. The registration is checked
 * every second, because rpcbind may start or restart at any time, and because lockd overwrites the
 * entry when it starts, at the first mount that uses locks. While we cannot register, this module
 * makes locks fail and not hang. Main thread only; the blocking calls run on a workqueue.
 */
#ifndef PROXY_LOCKS_NLM_REGISTER_H
#define PROXY_LOCKS_NLM_REGISTER_H

#include "proxy/lib/workqueue.h"
#include "proxy/locks/lockd.h"
#include "proxy/locks/nlm_server.h"

/* The state of the check belongs to the workqueue's thread while nlm_register.busy is set. */
struct nlm_register_work {
	unsigned lock_port;
	bool may_register;           /* false under rpcbind = no */
	bool needed;                 /* a lock manager is needed; never reset */
	uint16_t own_lockd_ports[2]; /* of our connections to lockd, which are not reset */

	struct daemon_ports ours; /* `nlm` is 0 until `ports` are open */
	struct listen_sockets ports;
	struct nlm_rpcb_state rpcb;
	enum nlm_rpcb_status status;
	int reset_error;       /* the result of misrouted_reset_conns() */
	int64_t pending_since; /* since when an upcall has been unanswered, or 0 */
};

struct nlm_register {
	/* The caller sets these, and keeps the struct until the workqueue has finished. */
	struct workqueue *workqueue;
	struct lockd *lockd;       /* is told lockd's ports */
	struct nlm_server *server; /* is given the listening sockets */

	bool serving;      /* rpcbind directs the kernel to us */
	const char *error; /* why locks cannot work and the fix, or NULL */

	struct nlm_register_work work;
	bool started, needed, busy, stopped;
	int64_t next_check_at;
};

/* Starts the checks. Under locks = local, we register only once a mount sends lock calls. */
void nlm_register_start(struct nlm_register *reg, const struct config *config);

void nlm_register_tick(struct nlm_register *reg, int64_t now);

/* Call this when the mount table changes. `needed` says that a mount of ours sends locks. */
void nlm_register_check_now(struct nlm_register *reg, bool needed);

/* Queues a last work item, which gives lockd its entries back and closes the port. */
void nlm_register_stop(struct nlm_register *reg);

#endif
