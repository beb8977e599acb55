/*
 * The connection to the NAS's lock manager over one link. It asks rpcbind for the port, and
 * reconnects after a failure. It never uses TLS. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_CONN_H
#define PROXY_LOCKS_NLM_CONN_H

#include "proxy/link/nas_conn.h"

struct nlm_conn {
	/* The caller sets these fields, and zeroes the rest. */
	struct event_base *base;
	struct endpoints endpoints;
	void (*changed)(struct nlm_conn *conn); /* called when `ready` changes */

	bool ready;
	struct errmsg error; /* the cause of the last failure */

	struct nas_conn *rpc_conn;
	struct call call;
	struct rpc_task task;
	int64_t connect_started_at, retry_at, backoff;
	_Atomic int64_t last_reply_at;
};

/*
 * Connects when a retry is due, and closes a connection whose lock manager is silent. `port` may be
 * CONFIG_AUTO.
 */
void nlm_conn_tick(struct nlm_conn *conn, unsigned port, int64_t now);

/* Closes the connection, which completes its calls in flight. */
void nlm_conn_close(struct nlm_conn *conn, const char *reason);

/* The connection must be ready. */
void nlm_conn_send(struct nlm_conn *conn, struct rpc_task *task);

#endif
