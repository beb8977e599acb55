/*
 * Detects whether more than one user, or class of users, has recently used a resource. The caller
 * provides the time and any locking.
 */
#ifndef PROXY_CORE_CONTENTION_H
#define PROXY_CORE_CONTENTION_H

#include <stdbool.h>
#include <stdint.h>

/* Remembers the latest id that was seen, and when a different id was last seen. */
struct contention {
	unsigned last_id;
	int64_t last_at, other_at;
};

void contention_record(struct contention *contention, unsigned id, int64_t now);

/* Returns whether more than one id has been recorded within the last `window` nanoseconds. */
bool contention_exists(const struct contention *contention, int64_t window, int64_t now);

#endif
