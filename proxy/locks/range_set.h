/* Sets of byte ranges, which split and merge as POSIX locks do. Pure. */
#ifndef PROXY_LOCKS_RANGE_SET_H
#define PROXY_LOCKS_RANGE_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The last byte that a file can have. */
#define RANGE_END ((uint64_t)INT64_MAX)

enum lock_mode {
	RANGE_UNLOCKED,
	RANGE_SHARED,
	RANGE_EXCLUSIVE,
};

struct lock_range {
	uint64_t first, last;
	enum lock_mode mode;
};

#define WHOLE_FILE ((struct lock_range){ 0, RANGE_END, RANGE_EXCLUSIVE })

/* In order, and apart from each other. All zeros is an empty set. */
struct range_set {
	struct lock_range *ranges;
	size_t count;
};

/* From NLM's offset and length, where 0 means to the end. False if it lies beyond RANGE_END. */
bool lock_range_init(struct lock_range *range, uint64_t offset, uint64_t length,
		     enum lock_mode mode);
uint64_t lock_range_length(struct lock_range range);
bool lock_range_equal(struct lock_range a, struct lock_range b);

/* Gives those bytes the range's mode. */
void range_set_add(struct range_set *set, struct lock_range range);
void range_set_remove(struct range_set *set, struct lock_range range);
void range_set_clear(struct range_set *set);

bool range_set_overlaps(const struct range_set *set, struct lock_range range);

/* Whether another owner could not have the range. */
bool range_set_conflicts(const struct range_set *set, struct lock_range range);

/* Whether all of the range is there, in its mode. */
bool range_set_covers(const struct range_set *set, struct lock_range range);

#endif
