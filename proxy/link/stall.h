/* The verdict on one connection that holds calls, on a link whose probes may well pass. Pure. */
#ifndef PROXY_LINK_STALL_H
#define PROXY_LINK_STALL_H

#include <stdbool.h>
#include <stdint.h>

struct stall_signs {
	bool link_is_well;
	bool connected;
	int64_t quiet;     /* since it last received anything */
	unsigned resends;  /* timeouts in a row of TCP's, for the same bytes */
	bool overtaken;    /* it holds a call that another link has answered */
	int64_t pinged;    /* for how long a NULL call on it has been unanswered; else 0 */
	int64_t waited;    /* by its oldest call */
	int64_t answering; /* for how long the link has answered without a break */
};

enum stall {
	STALL_NONE,
	STALL_DOUBTED,     /* send a NULL call on it */
	STALL_UNCONNECTED, /* for these, reset it */
	STALL_BLOCKED,     /* small packets pass on the link, and this connection's do not */
	STALL_DEAD,        /* as the link is, or was */
	STALL_FORGOTTEN,   /* the NAS seems to have dropped a call */
};

/* `patience` is how long a call may take on a connection that works. */
enum stall stall_judge(const struct stall_signs *signs, int64_t link_timeout, int64_t patience);

#endif
