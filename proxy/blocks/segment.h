/*
 * A pair of files on a cache disk: records of data, and their index. doc/blocks.md gives the
 * format. The codecs are pure, and trust no byte that they read.
 */
#ifndef PROXY_BLOCKS_SEGMENT_H
#define PROXY_BLOCKS_SEGMENT_H

#include <stdatomic.h>
#include <stddef.h>
#include <sys/queue.h>

#include "proxy/blocks/block_types.h"

/* What O_DIRECT asks of offsets, sizes and addresses, at most. */
#define SEGMENT_PAGE 4096U

/* A record is data followed by a checksum for each chunk, so that a part can be read alone. */
#define SEGMENT_CHUNK 8192U
#define SEGMENT_SUM_SIZE 8U

#define SEGMENT_ENTRY_SIZE 64U
#define SEGMENT_MAX_ENTRIES 8192U
#define SEGMENT_MAX_INDEX_SIZE (SEGMENT_MAX_ENTRIES * SEGMENT_ENTRY_SIZE)
#define SEGMENT_MAX_SIZE (64U << 20)
#define SEGMENT_NAME_SIZE 24

/* What the index sees of a disk. */
struct disk_flags {
	atomic_bool readable;
	atomic_bool offline; /* unreadable for so long that its data may go elsewhere */
	atomic_bool dirty;   /* one of its segments is */
};

struct segment {
	struct disk_flags *disk;
	uint32_t number;
	_Atomic uint32_t live; /* bytes of the records in the index, with their entries */
	atomic_bool dirty;     /* its index file is behind the one in memory */

	/* For its disk's own thread. */
	TAILQ_ENTRY(segment) entry;
	uint32_t size, entries;
	uint64_t disk_usage;
	bool has_warmed; /* data of an earlier run, that has not been read back into memory */
};

/* Where a record lies. It may be gone by the time that it is read. */
struct disk_location {
	struct disk_flags *disk;
	uint32_t number, position;
	struct cache_range range;
};

struct segment_entry {
	struct cache_range range;
	uint32_t position;
	uint32_t export; /* its id */
	struct path_digest digest;
	uint64_t datasets;
};

static inline struct disk_location
segment_location(const struct segment *segment, uint32_t position, struct cache_range range)
{
	return (struct disk_location){ segment->disk, segment->number, position, range };
}

static inline uint32_t
segment_record_size(uint32_t data_size)
{
	return data_size + (data_size + SEGMENT_CHUNK - 1) / SEGMENT_CHUNK * SEGMENT_SUM_SIZE;
}

static inline uint64_t
page_floor(uint64_t offset)
{
	return offset / SEGMENT_PAGE * SEGMENT_PAGE;
}

static inline uint64_t
page_ceiling(uint64_t offset)
{
	return page_floor(offset + SEGMENT_PAGE - 1);
}

/* The space that files of these sizes take, with a page for the file system's own needs. */
uint64_t segment_disk_usage(uint64_t data_size, uint64_t index_size);

/* `kind` is "data" or "index". */
const char *segment_name(char name[SEGMENT_NAME_SIZE], uint32_t number, const char *kind);
bool segment_parse_name(const char *name, const char *kind, uint32_t *number);

void segment_record_encode(char *record, struct cache_range range, const char *data);

/* Checks `size` bytes from the start of a chunk, to the end of a chunk or of the data. */
bool segment_record_check(struct cache_range record, uint32_t from, uint32_t size, const char *data,
			  const char *sums);

void segment_entry_encode(char bytes[SEGMENT_ENTRY_SIZE], uint32_t number,
			  const struct segment_entry *entry);

/* Returns false for one that is erased or damaged. */
bool segment_entry_decode(const char bytes[SEGMENT_ENTRY_SIZE], uint32_t number,
			  struct segment_entry *entry);

#endif
