/* Seeded random numbers, and file contents that follow from a file, a version and an offset. */
#ifndef TESTS_UNIT_BLOCKS_DICE_H
#define TESTS_UNIT_BLOCKS_DICE_H

#include <xxhash.h>

#include "proxy/blocks/terms.h"

static inline uint64_t
scatter(uint64_t number, uint64_t seed)
{
	return XXH3_64bits_withSeed(&number, sizeof(number), seed);
}

static inline uint32_t
roll(uint64_t *dice, uint32_t sides)
{
	return (uint32_t)(scatter((*dice)++, 1) % sides);
}

/* The frozen cache folder holds these, so they must stay as they are. */
static inline char
byte_of(struct range range, uint32_t at)
{
	uint64_t place = range.file + (range.version << 40) + range.offset + at;

	return (char)(place * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static inline void
write_bytes(struct range range, char *data)
{
	for (uint32_t at = 0; at < range.size; at++)
		data[at] = byte_of(range, at);
}

static inline bool
has_bytes(struct range range, const char *data)
{
	for (uint32_t at = 0; at < range.size; at++)
		if (data[at] != byte_of(range, at))
			return false;
	return true;
}

#endif
