/*
 * What the index keeps besides for a file that has data beyond LARGE_FILE_SIZE, so that nothing
 * that is done to it under its shard's lock has to visit all its blocks. The caller holds that
 * lock.
 */
#ifndef PROXY_BLOCKS_LARGE_FILE_H
#define PROXY_BLOCKS_LARGE_FILE_H

#include "proxy/blocks/reuse.h"
#include "proxy/blocks/segment.h"

#define LARGE_FILE_SIZE (32 * BLOCK_SIZE)

/* What the index counts for one, with its sums for a few disks. */
#define LARGE_FILE_COST 192

/* Walks over the file's blocks that are done a step at a time. */
enum large_file_walk {
	WALK_EVICT, /* looks for data to give up for a quota */
	WALK_DIRTY, /* has the index files rewritten, after a change of label or marks */
	FILE_WALKS,
};

struct cached_file;

struct large_file {
	struct cached_file *file;
	TAILQ_ENTRY(large_file) entry; /* while it is `deferred` */
	bool deferred;                 /* it has work left for index_finish_deferred() */
	bool discarded;                /* it has left the table and all sums, and is being freed */
	struct cached_block *next_block[FILE_WALKS];

	uint64_t cached[REUSE_TIERS];
	struct large_file_disk *disk_only; /* of the extents that have no copy that is kept */
	uint32_t disk_count;
};

struct large_file *large_file_new(struct cached_file *file);
void large_file_free(struct large_file *large);

/* `bytes` wraps around to subtract. */
void add_disk_only_bytes(struct large_file *large, const struct disk_flags *flags, uint64_t bytes);

/* Those that are kept, less what is only on a disk that cannot be read. */
uint64_t large_file_readable_bytes(const struct large_file *large);

#endif
