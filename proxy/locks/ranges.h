/* Sets of byte ranges, which split and merge as POSIX locks do. Pure. */
#ifndef PROXY_LOCKS_RANGES_H
#define PROXY_LOCKS_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The last byte that a file can have. */
#define RANGE_END ((uint64_t)INT64_MAX)

enum lock_mode {
	MODE_NONE,
	MODE_SHARED,
	MODE_EXCLUSIVE,
};

struct range {
	uint64_t first, last;
	enum lock_mode mode;
};

#define WHOLE_FILE ((struct range){ 0, RANGE_END, MODE_EXCLUSIVE })

/* In order, and apart from each other. All zeros is an empty set. */
struct ranges {
	struct range *each;
	size_t count;
};

/* From NLM's offset and length, where 0 means to the end. False if it lies beyond RANGE_END. */
bool range_set(struct range *range, uint64_t offset, uint64_t length, enum lock_mode mode);
uint64_t range_length(struct range range);
bool range_equal(struct range a, struct range b);

/* Gives those bytes the range's mode. */
void ranges_put(struct ranges *ranges, struct range range);
void ranges_cut(struct ranges *ranges, struct range range);
void ranges_clear(struct ranges *ranges);

bool ranges_overlap(const struct ranges *ranges, struct range range);

/* Whether another owner could not have the range. */
bool ranges_conflict(const struct ranges *ranges, struct range range);

/* Whether all of the range is there, in its mode. */
bool ranges_cover(const struct ranges *ranges, struct range range);

#endif
