#include "pattern.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

#define WORD sizeof(uint64_t)

/* STEP is odd, so no two words of a file are equal and a misplaced block cannot pass. */
#define STEP UINT64_C(0x9e3779b97f4a7c15)

static uint64_t
word_at(uint64_t key, uint64_t offset)
{
	return key + offset / WORD * STEP;
}

static uint8_t
byte_at(uint64_t key, uint64_t offset)
{
	return (uint8_t)(word_at(key, offset) >> offset % WORD * 8);
}

uint64_t
pattern_key(const char *name)
{
	return XXH3_64bits(name, strlen(name));
}

void
pattern_fill(uint64_t key, uint64_t offset, uint8_t *bytes, size_t size)
{
	size_t i = 0;

	for (; i < size && (offset + i) % WORD != 0; i++)
		bytes[i] = byte_at(key, offset + i);
	for (uint64_t word = word_at(key, offset + i); size - i >= WORD; i += WORD, word += STEP) {
		uint64_t stored = htole64(word);

		memcpy(bytes + i, &stored, WORD);
	}
	for (; i < size; i++)
		bytes[i] = byte_at(key, offset + i);
}

size_t
pattern_check(uint64_t key, uint64_t offset, const uint8_t *bytes, size_t size)
{
	uint8_t expected[4096];

	for (size_t i = 0; i < size; i += sizeof(expected)) {
		size_t count = size - i < sizeof(expected) ? size - i : sizeof(expected);
		size_t same = 0;

		pattern_fill(key, offset + i, expected, count);
		if (memcmp(expected, bytes + i, count) == 0)
			continue;
		while (same < count && expected[same] == bytes[i + same])
			same++;
		return i + same;
	}
	return size;
}
