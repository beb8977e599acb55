/*
 * What each recent user has asked of one worker. Only that worker's thread writes a census, and any
 * may report on it.
 */
#ifndef PROXY_CORE_USER_STATS_H
#define PROXY_CORE_USER_STATS_H

#include <jansson.h>

#include "proxy/lib/counter.h"

#define USER_STATS_REPORTED 256

/* Four times the room that those need, so that they hardly ever fill a row. */
#define USER_STATS_SETS 128
#define USER_STATS_WAYS 8

struct user_stats_entry {
	_Atomic uint32_t seq; /* odd while the entry passes to another user */
	_Atomic uint32_t uid;
	_Atomic int64_t seen_at; /* 0 for a free entry */
	_Atomic uint64_t calls, nas_calls, bytes_read, bytes_written;
};

/* All zeros is an empty one. */
struct user_stats {
	struct user_stats_entry sets[USER_STATS_SETS][USER_STATS_WAYS];
};

/* A new user may take the place of one who has not been seen for longer than the rest of a row. */
struct user_stats_entry *user_stats_get(struct user_stats *stats, uint32_t uid, int64_t now);

/* The sums over several workers for the users seen last, by uid. */
json_t *user_stats_report(const struct user_stats *const *tables, unsigned count);

#endif
