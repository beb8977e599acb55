/*
 * The connection to the NAS's lock manager over one link, which is found through rpcbind and made
 * again whenever it breaks. It is never under TLS. Main thread.
 */
#ifndef PROXY_LOCKS_NLM_CONN_H
#define PROXY_LOCKS_NLM_CONN_H

#include "proxy/link/nas_conn.h"

struct nlm_conn {
	/* Set by the owner; the rest starts as zeros. */
	struct event_base *base;
	struct endpoints endpoints;
	void (*changed)(struct nlm_conn *conn); /* `ready` has */

	bool ready;
	struct errmsg error; /* why it last was not */

	struct nas_conn *rpc_conn;
	struct call call;
	struct rpc_task task;
	int64_t connect_started_at, retry_at, backoff;
	_Atomic int64_t last_reply_at;
};

/* Connects if it is time to, and gives up on a lock manager that is silent. `port` may be auto. */
void nlm_conn_tick(struct nlm_conn *conn, unsigned port, int64_t now);

/* Gives the calls in flight back. */
void nlm_conn_close(struct nlm_conn *conn, const char *reason);

/* Only while it is ready. */
void nlm_conn_send(struct nlm_conn *conn, struct rpc_task *task);

#endif
