/*
 * What is cached of each file, in shards by file. A file has blocks, and a block has extents, each
 * with a copy in memory, a record on a disk, or both. Any thread, at one stop at a time: a stop is
 * a file's place with its shard locked. The lists' lock may be taken there.
 *
 * The work at a stop is bounded, however large the file. What a large file needs beyond one step is
 * deferred to index_finish_deferred().
 */
#ifndef PROXY_BLOCKS_INDEX_H
#define PROXY_BLOCKS_INDEX_H

#include <pthread.h>

#include "metacache/hashtable.h"
#include "nfs/buffer.h"
#include "proxy/blocks/reuse.h"
#include "proxy/blocks/segment.h"
#include "proxy/core/mem_budget.h"

#define INDEX_SHARDS 256
#define INDEX_CHANGED_BITS 4096 /* of a shard */
#define INDEX_MAX_EXTENTS 512   /* of a block */

/* A step ends after so many extents. One with a copy counts once more for each 64 KiB. */
#define INDEX_STEP 256

/* What a file of one extent takes, and each further block. */
#define INDEX_FILE_COST 208
#define INDEX_BLOCK_COST 112

/* What a copy takes besides its buffer's bytes. */
#define INDEX_COPY_COST 160

/* A resident has its room in block_memory. A guest has borrowed from `buffers`, and soon leaves. */
enum copy_state {
	COPY_RESIDENT,
	COPY_UNREAD,   /* a guest that was read ahead */
	COPY_CONSUMED, /* a guest that may go at any time */
	COPY_BUSY,     /* a guest that is on its way in, or to a disk; in no list */
};

struct mem_copy {
	TAILQ_ENTRY(mem_copy) entry;
	uint64_t file, offset;
	msec32_t since; /* in its list */
	enum copy_state state;

	struct buffer *buffer; /* NULL while it is loading */
	char *data;
	uint64_t fill_id; /* of the flight that loads it */
	uint32_t cost;
	bool resident, writing;
	bool has_waiters; /* while it was loading */
	bool unread;
	bool from_nas; /* from the NAS, for a reader: its first use is no hit */
};

struct extent {
	uint32_t start, size; /* within the block */
	msec32_t used_at;
	uint32_t position;
	struct segment *segment; /* or NULL */
	struct mem_copy *copy;   /* or NULL */
};

struct cached_block {
	struct hashtable_item hash_item;
	LIST_ENTRY(cached_block) siblings;
	struct cached_file *file;
	uint64_t offset;
	uint32_t count;
	struct extent extents[]; /* in order, and apart */
};

struct cached_file {
	struct hashtable_item hash_item;
	uint64_t key, version;
	uint64_t datasets;
	LIST_HEAD(, cached_block) blocks;
	struct large_file *large; /* or NULL */
	struct file_label label;
	msec32_t measured_at; /* when it was last found to be part of a tree, at this version */
};

#define LARGE_FILE_SIZE (32 * BLOCK_SIZE)

/* What the index counts for one, with its sums for a few disks. */
#define LARGE_FILE_COST 192

/* Walks over the file's blocks that are done a step at a time. */
enum large_file_walk {
	WALK_EVICT, /* looks for data to give up for a quota */
	WALK_DIRTY, /* has the index files rewritten, after a change of label or marks */
	FILE_WALKS,
};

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

struct index_shard {
	_Alignas(64) pthread_mutex_t lock;
	_Atomic unsigned waiting, acquired; /* threads that wait for the lock, and that ever did */
	struct hashtable files, blocks;
	int64_t invalidated_at; /* when one of its files was last changed by us */
	size_t clock_hand;
	TAILQ_HEAD(, large_file) deferred;

	/* A bit for each file that we have changed while a disk was not up. Files share them. */
	uint64_t changed[INDEX_CHANGED_BITS / 64];
};

struct quota_account {
	_Atomic uint64_t quota; /* or CONFIG_UNLIMITED */
	_Atomic(enum config_tier) tier;
	_Atomic uint32_t export; /* its id */
	const char *rule;        /* its name, or NULL; for the main thread */
	_Atomic uint64_t cached, reserved;
};

TAILQ_HEAD(mem_copy_queue, mem_copy);

struct block_index {
	struct index_shard shards[INDEX_SHARDS];
	struct quota_account accounts[BLOCKS_MAX_ACCOUNTS];
	struct reuse_group *groups;
	struct mem_budget *budget;
	_Atomic uint64_t memory_limit;

	_Atomic uint64_t files, bytes; /* of the index itself */
	_Atomic uint64_t resident;     /* what the residents cost */
	_Atomic uint64_t cached[REUSE_TIERS];
	_Atomic uint64_t freed; /* of residents, ever, but for those of discarded files */
	_Atomic uint64_t pinned, protected;
	_Atomic uint64_t deferred; /* files in the shards' lists of that name */
	_Atomic unsigned clock_hand;
	_Atomic msec32_t full_at; /* when no resident would last make way for the index; or 0 */
	atomic_bool pins_known;
	_Atomic unsigned disks_down; /* whose files may have records that are not here */

	pthread_mutex_t lists_lock;
	struct mem_copy_queue lists[COPY_BUSY];
	size_t list_sizes[COPY_BUSY];
};

/* One file's stop in the index, locked. */
struct locked_shard {
	struct block_index *index;
	struct index_shard *shard;
	uint64_t key;
	struct cached_file *file; /* or NULL */

	/* Freed data goes back to the system here, as memory_trim() would lock the allocator for
	 * it. */
	bool in_background;
};

/* An extent. It lasts until one is added to its block or removed. */
struct extent_cursor {
	struct cached_block *block;
	struct extent *extent;
};

struct block_index *index_new(uint64_t memory_limit, struct mem_budget *budget);
void index_free(struct block_index *index);

/* Unlike a plain lock of the mutex, it is sure to get in at the next index_yield(). */
void index_lock_shard(struct index_shard *shard);

struct locked_shard index_lock_file(struct block_index *index, uint64_t file);

/* A file that has no extent left goes. */
void index_unlock_file(struct locked_shard *locked);

/* Shows each file of one bucket to `visit`. The stop's shard is locked, and it needs no file. */
void index_visit_bucket(struct locked_shard locked, size_t bucket,
			void (*visit)(struct locked_shard *locked, void *context), void *context);

/* Says whether an extent is to be removed, and may change it if not. */
typedef bool extent_filter(struct locked_shard *locked, struct extent *extent, void *context);

/* Likewise for the extents of one bucket of blocks, those of discarded files too. */
void index_filter_bucket(struct locked_shard locked, size_t bucket, extent_filter *should_remove,
			 void *context);

/*
 * For a thread that has long work in a shard, and is no event loop. Lets in those that wait for the
 * lock.
 */
void index_yield(const struct locked_shard *locked);

/* Does the work that was deferred before the call. Not for an event loop. */
void index_finish_deferred(struct block_index *index);

bool index_has_file(struct block_index *index, uint64_t file);

/* Forgets a file that we have changed, and keeps out the replies that are still on their way. */
void index_invalidate_file(struct block_index *index, uint64_t file, int64_t now);

/* Whether it may have been forgotten while a disk was away, whose records of it are then stale. */
bool index_may_have_changed(const struct locked_shard *locked);

/* One of `disks_away` is up. */
void index_note_disk_up(struct block_index *index);

/* Makes the file, or has it be of this version and no other. */
void index_set_version(struct locked_shard *locked, uint64_t version,
		       const struct file_label *label);
void index_set_label(struct locked_shard *locked, const struct file_label *label);
void index_set_datasets(struct locked_shard *locked, uint64_t datasets);

/* Removes all its extents. The stop may be left without a file. */
void index_drop_file(struct locked_shard *locked);

/* Those that can be read, without the guests. */
uint64_t index_cached_bytes(const struct locked_shard *locked);

/* The first extent of the offset's block that ends after it. */
bool index_seek(const struct locked_shard *locked, uint64_t offset, struct extent_cursor *cursor);

/* The extent at that offset which has this copy. The stop's file may become a discarded one. */
bool index_seek_copy(struct locked_shard *locked, uint64_t offset, const struct mem_copy *copy,
		     struct extent_cursor *cursor);

/* The extent that is exactly this range. */
bool index_find_extent(const struct locked_shard *locked, struct cache_range range,
		       struct extent_cursor *cursor);

/* Adds an empty extent where there is none. Returns false if its block has too many. */
bool index_insert_extent(struct locked_shard *locked, struct cache_range range, msec32_t now,
			 struct extent_cursor *cursor);
void index_remove_extent(struct locked_shard *locked, struct extent_cursor cursor);

/* Removes those that `chosen` picks. Of a large file, each call looks at one more step's worth. */
void index_filter_file(struct locked_shard *locked, extent_filter *should_remove, void *context);

/* Every change to an extent's copy or segment lies between these. The second may remove it. */
void index_begin_update(struct locked_shard *locked, struct extent *extent);
void index_end_update(struct locked_shard *locked, struct extent_cursor cursor, msec32_t now);

/* For an extent that is closed and has none. The model need not say where it lies. */
void index_add_copy(struct locked_shard *locked, struct extent_cursor cursor, struct mem_copy init,
		    msec32_t now);

/* Both are for an extent that is open. */
void index_drop_copy(struct locked_shard *locked, struct extent *extent);
void index_drop_record(struct extent *extent);

void segment_mark_dirty(struct segment *segment);

static inline bool
file_is_discarded(const struct cached_file *file)
{
	return file->large != NULL && file->large->discarded;
}

static inline struct cache_range
cursor_range(struct extent_cursor cursor)
{
	return (struct cache_range){ cursor.block->file->key, cursor.block->file->version,
				     cursor.block->offset + cursor.extent->start,
				     cursor.extent->size };
}

/* For an extent that has a record. */
static inline struct disk_location
cursor_location(struct extent_cursor cursor)
{
	return segment_location(cursor.extent->segment, cursor.extent->position,
				cursor_range(cursor));
}

static inline bool
extent_has_record(const struct extent *extent, const struct disk_location *location)
{
	return extent->segment != NULL && extent->segment->disk == location->disk &&
	       extent->segment->number == location->number &&
	       extent->position == location->position;
}

/* Whether it is more than a guest. */
static inline bool
extent_is_kept(const struct extent *extent)
{
	return extent->segment != NULL ||
	       (extent->copy != NULL && (extent->copy->resident || extent->copy->writing));
}

static inline bool
extent_is_loading(const struct extent *extent)
{
	return extent->copy != NULL && extent->copy->buffer == NULL;
}

static inline bool
extent_is_on_disk(const struct extent *extent)
{
	return extent->segment != NULL && extent->segment->disk->readable;
}

#endif
