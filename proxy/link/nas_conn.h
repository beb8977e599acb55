/*
 * One TCP connection to the NAS, plain or under TLS. It writes RPC calls in order, and matches
 * replies to them by XID.
 *
 * A connection never reconnects. On any failure it completes every task and frees itself. A task
 * gets OUTCOME_NOT_SENT if the NAS cannot have received the whole call, and OUTCOME_UNKNOWN
 * otherwise. A mutation is unknown only if its last byte was written.
 *
 * A connection belongs to the thread of its event loop. The simulation in tests/sim has its own
 * implementation of this header.
 */
#ifndef PROXY_LINK_NAS_CONN_H
#define PROXY_LINK_NAS_CONN_H

#include <event2/event.h>
#include <stdatomic.h>

#include "proxy/link/connect.h"
#include "proxy/link/rpc_task.h"
#include "proxy/tls/tls_peer.h"

struct nas_conn;

struct nas_conn_owner {
	/* Called on a failure, before the tasks complete. The owner must then forget `conn`. */
	void (*on_error)(void *context, struct nas_conn *conn, const char *reason);
	void *context;
	_Atomic int64_t *last_rx_at; /* updated whenever bytes arrive */
};

/* A summary of the socket's TCP_INFO. */
struct tcp_stats {
	bool unacknowledged;  /* sent bytes await the peer's ACK */
	bool probes_lost;     /* several keepalive or window probes in a row got no answer */
	unsigned retransmits; /* consecutive retransmission timeouts */
	int64_t rtt;          /* the smoothed round trip plus four times its variation */
	uint32_t segments;    /* data segments in both directions, since the connect */
	uint32_t losses;
	uint32_t resent, out_of_order; /* the segments from which `losses` is estimated */
	uint64_t bytes_acked, bytes_received;
	int64_t packet_rx_at; /* when anything last arrived, even an ACK; or 0 */
};

/*
 * Starts connecting. Returns NULL with `errmsg` set if that fails at once. Tasks may be sent
 * immediately, and wait until the connection is ready.
 */
struct nas_conn *nas_conn_open(struct event_base *base, const struct endpoints *endpoints,
			       struct nas_conn_owner owner, struct errmsg *errmsg);

/* Makes the connection use RPC-with-TLS. Call this directly after nas_conn_open(). */
void nas_conn_enable_tls(struct nas_conn *conn, const struct tls_peer *peer);

/*
 * Resets the connection and completes its tasks, without calling on_error(). This is safe inside
 * one of the connection's callbacks.
 */
void nas_conn_close(struct nas_conn *conn);

/* Calls on_error() with `reason` as if the connection had failed, and then closes it. */
void nas_conn_abort(struct nas_conn *conn, const char *reason);

/*
 * Stops waiting for the calls that have been sent, but keeps the connection. A mutation gets its
 * abandon() callback and stays queued for a reply. Other calls complete with OUTCOME_UNKNOWN.
 */
void nas_conn_abandon_sent(struct nas_conn *conn);

/*
 * Detaches the connection from its owner. If it has sent no mutations, it closes now. Otherwise the
 * mutations are abandoned and all other tasks complete. The connection then stays open only for the
 * mutations' replies, which end their fences, and closes itself after the last one.
 */
void nas_conn_retire(struct nas_conn *conn);
bool nas_conn_retired(const struct nas_conn *conn);

/* Queues a task, which must stay valid until its done() callback. */
void nas_conn_send(struct nas_conn *conn, struct rpc_task *task);

/* Returns whether the TCP handshake is complete. */
bool nas_conn_connected(const struct nas_conn *conn);

/* Returns whether TCP is connected but the TLS handshake is not complete. */
bool nas_conn_in_handshake(const struct nas_conn *conn);

enum nas_conn_failure {
	NAS_CONN_BROKEN,      /* any cause but those below */
	NAS_CONN_CLOSED,      /* the NAS closed, reset or refused the connection */
	NAS_CONN_TLS_DROPPED, /* the NAS agreed to TLS, and closed it in the handshake */
	NAS_CONN_TLS_REFUSED, /* by either side */
};

/* Tells an on_error() callback the kind of the failure. */
enum nas_conn_failure nas_conn_failure(const struct nas_conn *conn);

/* Returns whether any call has been answered on this connection. */
bool nas_conn_has_worked(const struct nas_conn *conn);

/* Returns the number of tasks that are queued or awaiting a reply. */
unsigned nas_conn_task_count(const struct nas_conn *conn);

/* Returns whether a sent call is cancelled, as when a hedge on another link answered first. */
bool nas_conn_has_cancelled_call(const struct nas_conn *conn);

/* Returns whether part of a reply has arrived and the rest has not. */
bool nas_conn_has_partial_reply(const struct nas_conn *conn);

/* Returns whether the connection holds a mutation that has not been abandoned. */
bool nas_conn_has_mutation(const struct nas_conn *conn);

/*
 * Returns when the connection began to wait for its TLS handshake, for its oldest reply, or for
 * space in the socket. Returns 0 if it is waiting for none of these.
 */
int64_t nas_conn_waiting_since(const struct nas_conn *conn);

/* Returns when the connection last received bytes, or was given a task while idle. */
int64_t nas_conn_active_at(const struct nas_conn *conn);

struct tcp_stats nas_conn_tcp_stats(const struct nas_conn *conn);

/* Returns the local and server addresses, including their ports. */
const struct endpoints *nas_conn_endpoints(const struct nas_conn *conn);

#endif
