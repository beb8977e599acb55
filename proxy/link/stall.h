/* The verdict on one connection that holds calls, on a link whose probes may well pass. Pure. */
#ifndef PROXY_LINK_STALL_H
#define PROXY_LINK_STALL_H

#include <stdbool.h>
#include <stdint.h>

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
