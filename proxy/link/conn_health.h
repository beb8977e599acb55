/*
 * Detects a stalled connection. Probes use a connection of their own, so a link can look healthy
 * while one of a worker's connections makes no progress. conn_pool.c collects the inputs and acts
 * on the result. These functions do no I/O and read no clock, so any thread may call them.
 *
 * This module also keeps the retransmit timeout, after which the NAS is assumed to have dropped a
 * call. The timeout doubles each time it expires, in case the call was only slow. It returns to its
 * minimum once twice the new value has passed with no further expiry. Calls that were in flight
 * when it doubled keep the old value, so calls that were dropped together are retransmitted
 * together.
 */
#ifndef PROXY_LINK_CONN_HEALTH_H
#define PROXY_LINK_CONN_HEALTH_H

#include <stdbool.h>

#include "proxy/lib/clock.h"
#include "proxy/link/nas_conn.h"

/* No call waits longer than this on one connection, even if its link answers nothing. */
#define MAX_RETRANS_TIMEOUT (16 * MINUTE)

/* The retransmit timeout of one worker on one link. All zeros is the initial state. */
struct retrans_timeout {
	int64_t doubled_at;
	int64_t before, after; /* the timeouts for calls sent before and after `doubled_at` */
};

int64_t conn_health_timeout(const struct retrans_timeout *timeout, int64_t sent_at, int64_t now);

/* Records that a call has timed out. A call sent before `doubled_at` has no effect. */
void conn_health_double_timeout(struct retrans_timeout *timeout, int64_t sent_at, int64_t now);

/*
 * Returns whether a connection has moved data between two readings, in spite of losses in that
 * direction or of a long queue. Such a link passes full packets, but may starve another connection.
 */
bool conn_health_shows_congestion(const struct tcp_stats *before, const struct tcp_stats *after,
				  int64_t link_timeout);

/* What the pool knows about a connection that holds calls. Durations are in nanoseconds. */
struct conn_health_inputs {
	bool link_is_healthy;
	bool link_is_congested; /* see conn_health_shows_congestion() */
	bool connected;
	int64_t rx_idle;             /* time since any bytes arrived */
	unsigned retransmits;        /* consecutive TCP retransmission timeouts */
	bool answered_elsewhere;     /* another link has answered a hedge of one of its calls */
	int64_t ping_age;            /* how long a NULL call on it has been unanswered, or 0 */
	int64_t call_age;            /* how long its oldest call has waited */
	int64_t link_responsive_for; /* how long the link has answered without a gap */
};

/* For every status after CONN_NEEDS_PING, the pool gives the connection up. */
enum conn_status {
	CONN_OK,
	CONN_NEEDS_PING,      /* send a NULL call on this connection */
	CONN_CONNECT_TIMEOUT, /* the TCP or TLS handshake has timed out */
	CONN_BLOCKED,         /* probes pass but data does not, as with a wrong MTU */
	CONN_DEAD,            /* TCP cannot deliver, and the link is unhealthy or congested */
	CONN_CALL_TIMEOUT,    /* the NAS seems to have dropped a call */
};

/* `call_timeout` is conn_health_timeout() of the connection's oldest call. */
enum conn_status conn_health_check(const struct conn_health_inputs *inputs, int64_t link_timeout,
				   int64_t call_timeout);

#endif
