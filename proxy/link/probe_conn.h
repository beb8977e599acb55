/*
 * A connection on which the prober or an export check has one call at a time. It turns each way of
 * getting no reply into a probe_result. Only the main thread may use it.
 */
#ifndef PROXY_LINK_PROBE_CONN_H
#define PROXY_LINK_PROBE_CONN_H

#include "proxy/link/nas_conn.h"

enum probe_result {
	PROBE_OK,
	PROBE_NO_EXPORT,  /* the NAS says that the export's known root is gone */
	PROBE_CLOSED,     /* the NAS closed or refused the connection */
	PROBE_LOST,       /* the connection broke for another reason */
	PROBE_FAILED,     /* no connection can be made, or the service is missing */
	PROBE_UNANSWERED, /* TCP works, but the NAS does not reply */
	PROBE_REFUSED,    /* the NAS refuses the mount, or TLS is refused */
};

struct probe_conn {
	/* The owner sets these fields, and zeroes the rest. The callbacks may reuse the struct. */
	struct event_base *base;
	void (*on_reply)(struct probe_conn *pconn, struct reply *reply, int64_t sent_at);
	void (*on_failure)(struct probe_conn *pconn, enum probe_result result, const char *reason);

	struct call call;      /* the owner fills in the arguments */
	struct nas_conn *conn; /* NULL while closed */
	int64_t sent_at;       /* 0 while no call is in flight */
	int64_t reply_timeout; /* the owner may zero it; see probe_conn_is_overdue() */

	struct rpc_task task;
	enum probe_result failure;
	struct errmsg errmsg;
	_Atomic int64_t last_rx_at;
};

/*
 * Replaces the connection with one to `port`. `tls` may be NULL. Returns false, after calling
 * on_failure(), if that fails at once.
 */
bool probe_conn_open(struct probe_conn *pconn, struct endpoints endpoints, uint16_t port,
		     const struct tls_peer *tls);

/* Calls neither callback. */
void probe_conn_close(struct probe_conn *pconn);

void probe_conn_send(struct probe_conn *pconn, unsigned proc);

/* Connects to rpcbind, and asks for the port of version 3 of `program` over TCP. */
void probe_conn_ask_port(struct probe_conn *pconn, struct endpoints endpoints, uint32_t program);

/* Returns the port in rpcbind's reply, or 0 with `errmsg` set. */
uint16_t probe_conn_port(const struct probe_conn *pconn, const struct reply *reply,
			 struct errmsg *errmsg);

/* Describes the RPC error in a reply to `proc`. Returns errmsg->text. */
const char *probe_conn_describe_error(const struct proc *proc, const struct reply *reply,
				      struct errmsg *errmsg);

/*
 * Returns whether to give up on a call that TCP has delivered and that has waited for `waited`. The
 * NAS may only be slow, so each time the next call may wait twice as long, from `timeout` on.
 */
bool probe_conn_is_overdue(struct probe_conn *pconn, int64_t waited, int64_t timeout);

/* Fails the call in flight after `timeout` if TCP does not get through, or else when overdue. */
void probe_conn_check_deadline(struct probe_conn *pconn, int64_t timeout, int64_t now);

/* Returns the delay before the next attempt after a failure, and doubles *backoff up to a limit. */
int64_t probe_conn_back_off(int64_t *backoff);

#endif
