/*
 * One TCP connection to the NAS. It is never reconnected: on any failure it gives back every call,
 * saying which were sent, and is gone. It stays on the thread of its event loop.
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
	/* Called before the calls are given back. The owner must forget the channel. */
	void (*on_error)(void *context, struct nas_conn *conn, const char *reason);
	void *context;
	_Atomic int64_t *last_rx_at; /* set whenever bytes arrive */
};

/* What TCP knows. */
struct tcp_stats {
	bool unacknowledged; /* bytes are on their way that the peer has not confirmed */
	bool probes_lost; /* it has left several keepalive or window probes in a row unanswered */
	unsigned retransmits; /* timeouts in a row for those */
	int64_t rtt;          /* a generous estimate */
	uint32_t segments;    /* both ways, from the start */
	uint32_t losses;
};

/* Returns NULL with the reason if it fails at once. Calls may be sent while it connects. */
struct nas_conn *nas_conn_open(struct event_base *base, const struct endpoints *endpoints,
			       struct nas_conn_owner owner, struct errmsg *errmsg);

/* Puts it under TLS. Call this before anything else is done with it. */
void nas_conn_enable_tls(struct nas_conn *conn, const struct tls_peer *peer);

/* Resets the connection and gives the calls back, without calling `broken`. Safe in a callback. */
void nas_conn_close(struct nas_conn *conn);

/* The same, but the owner is told first, as if the connection had broken. */
void nas_conn_abort(struct nas_conn *conn, const char *reason);

/* Gives back the calls that have been sent, but abandons the mutations: see struct rpc_task. */
void nas_conn_abandon_sent(struct nas_conn *conn);

/*
 * The owner lets go of the channel. If it has sent mutations, those are abandoned, all other calls
 * are given back, and it stays open for their replies and then closes itself. Else it closes now.
 */
void nas_conn_retire(struct nas_conn *conn);
bool nas_conn_retired(const struct nas_conn *conn);

void nas_conn_send(struct nas_conn *conn, struct rpc_task *task);

/* By TCP. */
bool nas_conn_connected(const struct nas_conn *conn);

/* Whether it is connected, and waits for the TLS handshake. */
bool nas_conn_in_handshake(const struct nas_conn *conn);

/* For `broken` to ask: whether TLS was refused, by either side. */
bool nas_conn_tls_refused(const struct nas_conn *conn);

/* The number of calls that it holds. */
unsigned nas_conn_task_count(const struct nas_conn *conn);

/* Whether it has sent a call that nobody waits for any more. */
bool nas_conn_has_cancelled_call(const struct nas_conn *conn);

/* Whether it has received the beginning of a reply, and not the end. */
bool nas_conn_has_partial_reply(const struct nas_conn *conn);

/* Whether it holds a mutation that has not been abandoned. */
bool nas_conn_has_mutation(const struct nas_conn *conn);

/* Since when it waits for its oldest reply, for room to send, or for the handshake; else 0. */
int64_t nas_conn_waiting_since(const struct nas_conn *conn);

/* When it last received bytes, or took a call while idle. */
int64_t nas_conn_active_at(const struct nas_conn *conn);

struct tcp_stats nas_conn_tcp_stats(const struct nas_conn *conn);

/* With both ports. */
const struct endpoints *nas_conn_endpoints(const struct nas_conn *conn);

#endif
