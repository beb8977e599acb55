#include "proxy/blocks/segment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>
#ifdef HAVE_XXH_X86DISPATCH_H
#include <xxh_x86dispatch.h> /* replaces the XXH3 functions with faster ones */
#endif

#include "nfs/byteorder.h"

#define ENTRY_SUM_SIZE 4

uint64_t
segment_disk_usage(uint64_t data_size, uint64_t index_size)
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
	char canonical[SEGMENT_NAME_SIZE];

	*number = (uint32_t)strtoul(name, NULL, 10);
	return strcmp(name, segment_name(canonical, *number, kind)) == 0;
}

/* Loads an integer, and advances *at past it. */
static uint64_t
take_be(const char **at, size_t size)
{
	*at += size;
	return get_be(*at - size, size);
}

/* The seed ties the bytes to their file, version and offset, so that no other record can match. */
static uint64_t
chunk_checksum(struct cache_range record, uint32_t from, const char *data)
{
	char key[24];

	put_be(put_be(put_be(key, record.file, 8), record.version, 8), record.offset + from, 8);
	return XXH3_64bits_withSeed(data, MIN(record.size - from, SEGMENT_CHUNK),
				    XXH3_64bits(key, sizeof(key)));
}

void
segment_record_encode(char *record, struct cache_range range, const char *data)
{
	char *sums = record + range.size;

	for (uint32_t from = 0; from < range.size; from += SEGMENT_CHUNK) {
		memcpy(record + from, data + from, MIN(range.size - from, SEGMENT_CHUNK));
		sums = put_be(sums, chunk_checksum(range, from, record + from), SEGMENT_SUM_SIZE);
	}
}

bool
segment_record_check(struct cache_range record, uint32_t from, uint32_t size, const char *data,
		     const char *sums)
{
	for (uint32_t done = 0; done < size; done += SEGMENT_CHUNK)
		if (take_be(&sums, SEGMENT_SUM_SIZE) !=
		    chunk_checksum(record, from + done, data + done))
			return false;
	return true;
}

static uint32_t
entry_checksum(const char *bytes, uint32_t number)
{
	return (uint32_t)XXH3_64bits_withSeed(bytes, SEGMENT_ENTRY_SIZE - ENTRY_SUM_SIZE, number);
}

void
segment_entry_encode(char bytes[SEGMENT_ENTRY_SIZE], uint32_t number,
		     const struct segment_entry *entry)
{
	char *at = bytes;

	at = put_be(at, entry->range.file, 8);
	at = put_be(at, entry->range.version, 8);
	at = put_be(at, entry->range.offset, 8);
	at = put_be(at, entry->range.size, 4);
	at = put_be(at, entry->position, 4);
	at = put_be(at, entry->export, 4);
	for (size_t i = 0; i < PATH_DIGEST_DEPTH; i++)
		at = put_be(at, entry->digest.names[i], 2);
	at = put_be(at, entry->datasets, 8);
	put_be(at, entry_checksum(bytes, number), ENTRY_SUM_SIZE);
}

bool
segment_entry_decode(const char bytes[SEGMENT_ENTRY_SIZE], uint32_t number,
		     struct segment_entry *entry)
{
	struct cache_range *range = &entry->range;
	const char *at = bytes;

	range->file = take_be(&at, 8);
	range->version = take_be(&at, 8);
	range->offset = take_be(&at, 8);
	range->size = (uint32_t)take_be(&at, 4);
	entry->position = (uint32_t)take_be(&at, 4);
	entry->export = (uint32_t)take_be(&at, 4);
	for (size_t i = 0; i < PATH_DIGEST_DEPTH; i++)
		entry->digest.names[i] = (uint16_t)take_be(&at, 2);
	entry->datasets = take_be(&at, 8);
	return take_be(&at, ENTRY_SUM_SIZE) == entry_checksum(bytes, number) && range->size > 0 &&
	       range->offset <= INT64_MAX &&
	       range->size <= BLOCK_SIZE - range->offset % BLOCK_SIZE &&
	       entry->position <= SEGMENT_MAX_SIZE;
}
