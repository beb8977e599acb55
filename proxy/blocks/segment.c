#include "proxy/blocks/segment.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#define ENTRY_SUM_SIZE 4

uint64_t
segment_footprint(uint64_t data_size, uint64_t index_size)
{
	return page_ceiling(data_size) + page_ceiling(index_size) + SEGMENT_PAGE;
}

const char *
segment_name(char name[SEGMENT_NAME_SIZE], uint32_t number, const char *kind)
{
	snprintf(name, SEGMENT_NAME_SIZE, "%010" PRIu32 ".%s", number, kind);
	return name;
}

bool
segment_parse_name(const char *name, const char *kind, uint32_t *number)
{
	char proper[SEGMENT_NAME_SIZE];

	*number = (uint32_t)strtoul(name, NULL, 10);
	return strcmp(name, segment_name(proper, *number, kind)) == 0;
}

static char *
put(char *at, uint64_t value, size_t size)
{
	uint64_t ordered = htobe64(value);

	return mempcpy(at, (char *)&ordered + sizeof(ordered) - size, size);
}

static uint64_t
get(const char **at, size_t size)
{
	uint64_t ordered = 0;

	memcpy((char *)&ordered + sizeof(ordered) - size, *at, size);
	*at += size;
	return be64toh(ordered);
}

/* The seed ties the bytes to their file, version and offset, so no other record passes for them. */
static uint64_t
sum_of(struct range record, uint32_t from, const char *data)
{
	char key[24];

	put(put(put(key, record.file, 8), record.version, 8), record.offset + from, 8);
	return XXH3_64bits_withSeed(data, MIN(record.size - from, SEGMENT_CHUNK),
				    XXH3_64bits(key, sizeof(key)));
}

void
record_encode(char *record, struct range range, const char *data)
{
	char *sums = record + range.size;

	for (uint32_t from = 0; from < range.size; from += SEGMENT_CHUNK) {
		memcpy(record + from, data + from, MIN(range.size - from, SEGMENT_CHUNK));
		sums = put(sums, sum_of(range, from, record + from), SEGMENT_SUM_SIZE);
	}
}

bool
record_check(struct range record, uint32_t from, uint32_t size, const char *data, const char *sums)
{
	for (uint32_t done = 0; done < size; done += SEGMENT_CHUNK)
		if (get(&sums, SEGMENT_SUM_SIZE) != sum_of(record, from + done, data + done))
			return false;
	return true;
}

static uint32_t
entry_sum(const char *bytes, uint32_t number)
{
	return (uint32_t)XXH3_64bits_withSeed(bytes, SEGMENT_ENTRY_SIZE - ENTRY_SUM_SIZE, number);
}

void
index_entry_encode(char bytes[SEGMENT_ENTRY_SIZE], uint32_t number, const struct index_entry *entry)
{
	char *at = bytes;

	at = put(at, entry->range.file, 8);
	at = put(at, entry->range.version, 8);
	at = put(at, entry->range.offset, 8);
	at = put(at, entry->range.size, 4);
	at = put(at, entry->position, 4);
	at = put(at, entry->export, 4);
	for (size_t i = 0; i < PATH_DIGEST_DEPTH; i++)
		at = put(at, entry->lineage.names[i], 2);
	at = put(at, entry->datasets, 8);
	put(at, entry_sum(bytes, number), ENTRY_SUM_SIZE);
}

bool
index_entry_decode(const char bytes[SEGMENT_ENTRY_SIZE], uint32_t number, struct index_entry *entry)
{
	struct range *range = &entry->range;
	const char *at = bytes;

	range->file = get(&at, 8);
	range->version = get(&at, 8);
	range->offset = get(&at, 8);
	range->size = (uint32_t)get(&at, 4);
	entry->position = (uint32_t)get(&at, 4);
	entry->export = (uint32_t)get(&at, 4);
	for (size_t i = 0; i < PATH_DIGEST_DEPTH; i++)
		entry->lineage.names[i] = (uint16_t)get(&at, 2);
	entry->datasets = get(&at, 8);
	return get(&at, ENTRY_SUM_SIZE) == entry_sum(bytes, number) && range->size > 0 &&
	       range->offset <= INT64_MAX &&
	       range->size <= BLOCK_SIZE - range->offset % BLOCK_SIZE &&
	       entry->position <= SEGMENT_MAX_SIZE;
}
