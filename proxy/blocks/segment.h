/*
 * Defines a segment, which is a pair of files on a cache disk. The data file is a run of records,
 * each with the bytes of one extent. The index file has an entry for each record. formats.md gives
 * the layout.
 *
 * The functions are pure, so any thread may call them. The decoders trust no byte that they read.
 */
#ifndef PROXY_BLOCKS_SEGMENT_H
#define PROXY_BLOCKS_SEGMENT_H

#include <stdatomic.h>
#include <stddef.h>
#include <sys/queue.h>

#include "proxy/blocks/block_types.h"

/* O_DIRECT needs offsets, sizes and addresses to be multiples of at most this. */
#define SEGMENT_PAGE 4096U

/* A record is its data, then a checksum for each chunk, so that a part can be verified alone. */
#define SEGMENT_CHUNK 8192U
#define SEGMENT_SUM_SIZE 8U

#define SEGMENT_ENTRY_SIZE 64U
#define SEGMENT_MAX_ENTRIES 8192U
#define SEGMENT_MAX_INDEX_SIZE (SEGMENT_MAX_ENTRIES * SEGMENT_ENTRY_SIZE)
#define SEGMENT_MAX_SIZE (64U << 20)
#define SEGMENT_NAME_SIZE 24

/* This is the part of struct disk that the index may look at. */
struct disk_flags {
	atomic_bool readable;
	atomic_bool offline;     /* unreadable for so long that its data may be cached elsewhere */
	atomic_bool dirty;       /* one of the disk's segments is dirty */
	atomic_bool has_written; /* one of them may have `has_written` set */
};

struct segment {
	struct disk_flags *disk;
	uint32_t number;
	_Atomic uint32_t live; /* bytes of its live records and their entries */
	atomic_bool dirty;     /* its index file is behind the index in memory */

	/* Only the disk's own thread uses the remaining fields. */
	TAILQ_ENTRY(segment) entry;
	uint32_t size, entries;
	uint64_t disk_usage;
	bool has_warmed;  /* has an earlier run's warmed data, yet to be copied into memory */
	bool has_written; /* may have written data that nobody has read */
};

/*
 * A disk_location names a record by its segment's number and its position in the data file. It
 * holds no reference, so the record may be gone by the time that it is read.
 */
struct disk_location {
	struct disk_flags *disk;
	uint32_t number, position;
	struct cache_range range;
};

/* A segment_entry is the decoded form of an entry in an index file. */
struct segment_entry {
	struct cache_range range;
	uint32_t position;
	uint32_t export; /* the export's id */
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

/* Returns the space that a segment's two files take, with a page for the file system's overhead. */
uint64_t segment_disk_usage(uint64_t data_size, uint64_t index_size);

/* Formats the name of a segment's file into `name`, and returns it. `kind` is "data" or "index". */
const char *segment_name(char name[SEGMENT_NAME_SIZE], uint32_t number, const char *kind);
bool segment_parse_name(const char *name, const char *kind, uint32_t *number);

/* Writes the data and its checksums to `record`, which has segment_record_size() bytes. */
void segment_record_encode(char *record, struct cache_range range, const char *data);

/*
 * Verifies `size` bytes at offset `from` of a record. They must begin at a chunk's start, and end
 * at the end of a chunk or of the data. `data` and `sums` point to the first chunk and to its
 * checksum.
 */
bool segment_record_check(struct cache_range record, uint32_t from, uint32_t size, const char *data,
			  const char *sums);

void segment_entry_encode(char bytes[SEGMENT_ENTRY_SIZE], uint32_t number,
			  const struct segment_entry *entry);

/* Returns false if the entry is erased or damaged. The segment's `number` seeds the checksum. */
bool segment_entry_decode(const char bytes[SEGMENT_ENTRY_SIZE], uint32_t number,
			  struct segment_entry *entry);

#endif
