/*
 * Sets of byte ranges with lock modes, which split and merge as POSIX locks do. One thread at a
 * time may use a set.
 */
#ifndef PROXY_LOCKS_RANGE_SET_H
#define PROXY_LOCKS_RANGE_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The offset of the last byte that a file can have. */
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

/* The ranges are sorted and do not overlap. A zeroed struct is an empty set. */
struct range_set {
	struct lock_range *ranges;
	size_t count;
};

/*
 * Converts NLM's offset and length, in which a length of 0 means to the end of the file. Returns
 * false if the range goes beyond RANGE_END.
 */
bool lock_range_init(struct lock_range *range, uint64_t offset, uint64_t length,
		     enum lock_mode mode);
uint64_t lock_range_length(struct lock_range range);
bool lock_range_equal(struct lock_range a, struct lock_range b);

/* Sets the bytes of `range` to its mode, replacing any other. */
void range_set_add(struct range_set *set, struct lock_range range);
void range_set_remove(struct range_set *set, struct lock_range range);
void range_set_clear(struct range_set *set);

bool range_set_overlaps(const struct range_set *set, struct lock_range range);

/* Returns true if the set would prevent another owner from locking `range`. */
bool range_set_conflicts(const struct range_set *set, struct lock_range range);

/* Returns true if the set has all of `range`, in the same mode. */
bool range_set_covers(const struct range_set *set, struct lock_range range);

#endif
