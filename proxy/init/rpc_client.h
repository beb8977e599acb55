/*
 * Blocking RPC calls on one link, for a program that has nothing else to do. Clients may share an
 * event loop: start a call on each and then wait for each, and the calls run at the same time.
 * Unlike probe_conn.h, this keeps the reply for the caller, and lets the owner send further calls
 * on the connection. Only the main thread calls these functions.
 */
#ifndef PROXY_INIT_RPC_CLIENT_H
#define PROXY_INIT_RPC_CLIENT_H

#include "proxy/link/nas_conn.h"

struct rpc_client {
	/* The owner sets these two, and zeroes the rest. */
	struct event_base *base;
	struct endpoints endpoints;

	/* The owner may read these. */
	struct nas_conn *conn; /* NULL after a failure */
	struct errmsg errmsg;  /* why the connection or the last call failed */
	struct reply reply;    /* to the last call */
	int64_t round_trip;    /* of the last call */

	struct call call;
	struct rpc_task task;
	_Atomic int64_t last_rx_at;
};

/*
 * Replaces the connection with one to `port`. `tls` may be NULL. A failure shows in the next call.
 */
void rpc_client_connect(struct rpc_client *client, uint16_t port, const struct tls_peer *tls);
void rpc_client_close(struct rpc_client *client);

/* Sends a call as root. What `args` points to must stay valid until rpc_client_wait() returns. */
void rpc_client_start(struct rpc_client *client, unsigned proc, union proc_args args);

/*
 * Runs the event loop until the connection has no task left, which includes tasks that the owner
 * has sent on it. Returns false if the connection has failed or timed out, or if the last call got
 * an RPC error.
 */
bool rpc_client_wait(struct rpc_client *client);

/* Calls rpc_client_start() and rpc_client_wait(). */
bool rpc_client_call(struct rpc_client *client, unsigned proc, union proc_args args);

#endif
