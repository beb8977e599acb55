/*
 * How long a call may go unanswered before the NAS is taken to have dropped it. The time doubles
 * after each such call, in case that one only needs more, and is back at its first value once twice
 * the new time has passed. Calls that were out when it doubled keep the time they had, so that
 * those dropped together are sent again together. Pure.
 */
#ifndef PROXY_LINK_CONN_HEALTH_H
#define PROXY_LINK_CONN_HEALTH_H

#include <stdbool.h>

#include "proxy/lib/clock.h"

#define MAX_RETRANS_TIMEOUT (16 * MINUTE)

/* Starts as zeros. */
struct retrans_timeout {
	int64_t doubled_at;
	int64_t before, after; /* for calls sent before and after that */
};

int64_t conn_health_timeout(const struct retrans_timeout *timeout, int64_t sent_at, int64_t now);

/* The call that was sent at `sent_at` has had its time. */
void conn_health_double_timeout(struct retrans_timeout *timeout, int64_t sent_at, int64_t now);

struct conn_health_inputs {
	bool link_is_healthy;
	bool connected;
	int64_t rx_idle;         /* since it last received anything */
	unsigned retransmits;    /* timeouts in a row of TCP's, for the same bytes */
	bool answered_elsewhere; /* it holds a call that another link has answered */
	int64_t ping_age;        /* for how long a NULL call on it has been unanswered; else 0 */
	int64_t call_age;        /* by its oldest call */
	int64_t link_responsive_for; /* for how long the link has answered without a break */
};

enum conn_status {
	CONN_OK,
	CONN_NEEDS_PING,      /* send a NULL call on it */
	CONN_CONNECT_TIMEOUT, /* for these, reset it */
	CONN_BLOCKED,         /* small packets pass on the link, and this connection's do not */
	CONN_DEAD,            /* as the link is, or was */
	CONN_CALL_TIMEOUT,    /* the NAS seems to have dropped a call */
};

/* `patience` is how long a call may take on a connection that works. */
enum conn_status conn_health_check(const struct conn_health_inputs *inputs, int64_t link_timeout,
				   int64_t call_timeout);

#endif
