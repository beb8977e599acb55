/*
 * How long a call may go unanswered before the NAS is taken to have dropped it. The time doubles
 * after each such call, in case that one only needs more, and is back at its first value once twice
 * the new time has passed. Calls that were out when it doubled keep the time they had, so that
 * those dropped together are sent again together. Pure.
 */
#ifndef PROXY_LINK_CONN_HEALTH_H
#define PROXY_LINK_CONN_HEALTH_H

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

#endif
