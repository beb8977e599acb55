/*
 * This header has seeded random numbers, and file contents that follow from a file, version and
 * offset.
 */
#ifndef TESTS_UNIT_BLOCKS_TEST_DATA_H
#define TESTS_UNIT_BLOCKS_TEST_DATA_H

#include <xxhash.h>

#include "proxy/blocks/block_types.h"

static inline uint64_t
hash_number(uint64_t number, uint64_t seed)
{
	return XXH3_64bits_withSeed(&number, sizeof(number), seed);
}

static inline uint32_t
random_below(uint64_t *rng, uint32_t limit)
{
	return (uint32_t)(hash_number((*rng)++, 1) % limit);
}

/* The fixture in format-1/ contains these bytes, so this function must not change. */
static inline char
expected_byte(struct cache_range range, uint32_t at)
{
	uint64_t position = range.file + (range.version << 40) + range.offset + at;

	return (char)(position * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static inline void
write_expected_bytes(struct cache_range range, char *data)
{
	for (uint32_t at = 0; at < range.size; at++)
		data[at] = expected_byte(range, at);
}

static inline bool
has_expected_bytes(struct cache_range range, const char *data)
{
	for (uint32_t at = 0; at < range.size; at++)
		if (data[at] != expected_byte(range, at))
			return false;
	return true;
}

#endif
