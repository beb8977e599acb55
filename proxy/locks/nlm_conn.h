/*
 * The connection to the NAS's lock manager over one link, which all exports on that link share. It
 * is open only while it is used, because a lock manager allows few connections, and an NLM lock
 * does not depend on one. It never uses TLS. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_CONN_H
#define PROXY_LOCKS_NLM_CONN_H

#include "proxy/link/nas_conn.h"

enum nlm_conn_state {
	NLM_CONN_DOWN,   /* it has failed or has not answered yet, and nlm_conn_tick() retries */
	NLM_CONN_CLOSED, /* it worked until it was closed, and nlm_conn_open() opens it again */
	NLM_CONN_OPEN,
};

enum nlm_conn_event {
	NLM_CONN_CAME_UP,
	NLM_CONN_INTERRUPTED, /* it has gone down, or has lost calls in flight */
	NLM_CONN_HUNG_UP,     /* the NAS has closed it between calls, to make room or to restart */
	NLM_CONN_REOPENED,
};

struct nlm_conn {
	/* The owner sets these, and zeroes the rest. */
	struct event_base *base;
	struct endpoints endpoints;
	uint16_t fixed_port; /* 0 to ask the NAS's rpcbind */
	void (*on_event)(struct nlm_conn *conn, enum nlm_conn_event event);

	enum nlm_conn_state state;
	struct nas_conn *rpc_conn; /* takes calls in NLM_CONN_OPEN; else NULL, or being set up */
	struct errmsg error;       /* the cause of the last failure */
	int64_t used_at;           /* the owner sets this to keep the connection open */

	uint16_t port;    /* the lock manager's, or 0 if it is not known */
	struct call call; /* the GETPORT or NULL call that sets the connection up */
	struct rpc_task task;
	int64_t connect_started_at, interrupted_at, retry_at, backoff;
	_Atomic int64_t last_reply_at;
};

/* Starts to connect, unless that is under way or a retry is not yet due. */
void nlm_conn_open(struct nlm_conn *conn, int64_t now);

/* Completes the calls in flight, and leaves the connection down with `reason` as its error. */
void nlm_conn_fail(struct nlm_conn *conn, const char *reason);

/* Returns whether `used_at` is so old that the connection is closed as soon as it has no calls. */
bool nlm_conn_is_idle(const struct nlm_conn *conn, int64_t now);

/* Returns whether the connection is down, and an attempt to connect has ended since it was up. */
bool nlm_conn_has_failed(const struct nlm_conn *conn);

/* Retries a connection that is down, times out a silent one, and closes an idle one. */
void nlm_conn_tick(struct nlm_conn *conn, int64_t now);

#endif
