/*
 * A set-associative table of one worker's call counts for its recent users. Only that worker's
 * thread may write the table, and any thread may report on it.
 */
#ifndef PROXY_CORE_USER_STATS_H
#define PROXY_CORE_USER_STATS_H

#include <jansson.h>

#include "proxy/lib/counter.h"

#define USER_STATS_REPORTED 256

/* The table has four times as many entries as are reported, so a set rarely overflows. */
#define USER_STATS_SETS 128
#define USER_STATS_WAYS 8

struct user_stats_entry {
	_Atomic uint32_t seq; /* a seqlock: odd while the entry is being reassigned */
	_Atomic uint32_t uid;
	_Atomic int64_t seen_at; /* 0 for a free entry */
	_Atomic uint64_t calls, nas_calls, bytes_read, bytes_written;
};

/* A zeroed struct is an empty table. */
struct user_stats {
	struct user_stats_entry sets[USER_STATS_SETS][USER_STATS_WAYS];
};

/* Returns the entry for `uid`. A new user replaces the least recently seen one of its set. */
struct user_stats_entry *user_stats_get(struct user_stats *stats, uint32_t uid, int64_t now);

/* Returns the most recently seen users, summed over the tables and sorted by uid. */
json_t *user_stats_report(const struct user_stats *const *tables, unsigned count);

#endif
