/* Whether a class, or a user, has had something to itself lately. Pure. */
#ifndef PROXY_CORE_CONTENTION_H
#define PROXY_CORE_CONTENTION_H

#include <stdbool.h>
#include <stdint.h>

/* The last two classes, or users, that were seen somewhere. */
struct contention {
	unsigned last_id;
	int64_t last_at, other_at;
};

void contention_record(struct contention *contention, unsigned id, int64_t now);

/* Whether more than one has been seen within `memory`. */
bool contention_exists(const struct contention *contention, int64_t window, int64_t now);

#endif
