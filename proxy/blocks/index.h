/*
 * The index records what is cached of each file. It holds one version of a file. A file has blocks,
 * and a block has extents. Each extent has a copy in memory, a record on a disk, or both.
 *
 * Files are spread over shards by their keys, and each shard has a lock. Any thread may use the
 * index, with one shard locked at a time. A function that takes a struct locked_shard needs that
 * shard locked. lists_lock may be taken while a shard is locked, but not the other way round.
 *
 * Workers take these locks, so the work under one is bounded, however large the file is. What a
 * large file needs beyond one step is deferred to index_finish_deferred().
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
#define INDEX_CHANGED_BITS 4096 /* in each shard's `changed` */
#define INDEX_MAX_EXTENTS 512   /* in one block */

/* A step ends after this many extents. Freeing a copy counts as one more for each 64 KiB. */
#define INDEX_STEP 256

/* A file with one extent, and each further block, take this many bytes of memory. */
#define INDEX_FILE_COST 208
#define INDEX_BLOCK_COST 112

/* A copy takes this many bytes of memory besides those of its buffer. */
#define INDEX_COPY_COST 160

/*
 * A resident copy is charged to block_memory, and stays until it is evicted. Any other copy is
 * transient: it borrows from `buffers`, and is dropped soon. Each state but COPY_BUSY has a list.
 */
enum copy_state {
	COPY_RESIDENT,
	COPY_WRITTEN,  /* resident, of a `written` extent, and not waiting for a disk */
	COPY_UNREAD,   /* transient, read ahead, and not yet read to its end */
	COPY_CONSUMED, /* transient, and may be dropped at any time */
	COPY_BUSY,     /* transient, and being loaded or waiting for a disk */
};

/* A mem_copy is an extent's data in memory. Without a buffer, it is the placeholder of a fill. */
struct mem_copy {
	TAILQ_ENTRY(mem_copy) entry;
	uint64_t file, offset;
	msec32_t since; /* when it entered its state */
	enum copy_state state;

	struct buffer *buffer; /* held; NULL while the copy is loading */
	char *data;
	uint64_t fill_id; /* of the fill that loads or loaded it */
	uint32_t cost;    /* bytes charged to block_memory or `buffers` */
	bool resident;
	bool writing;     /* it is queued for a disk, and must not be evicted */
	bool has_waiters; /* a READ found it while it was loading */
	bool unread;      /* it was read ahead, and has not been read to its end */
	bool from_nas;    /* it came from the NAS, so while it is `unread` a use counts as a miss */
	bool skips_disk;  /* the shared tier keeps it, so a hit does not write it to a disk */
};

/* An extent is a run of cached bytes. `position` is the offset of its record in the data file. */
struct extent {
	uint32_t start : 31;  /* within the block */
	uint32_t written : 1; /* this host wrote the data, and nobody has read it */
	uint32_t size;
	msec32_t used_at;
	uint32_t position;
	struct segment *segment; /* where its record is, or NULL */
	struct mem_copy *copy;   /* its data in memory, or NULL */
};

struct cached_block {
	struct hashtable_item hash_item;
	LIST_ENTRY(cached_block) siblings;
	struct cached_file *file;
	uint64_t offset;
	uint32_t count;
	struct extent extents[]; /* sorted, and not overlapping */
};

struct cached_file {
	struct hashtable_item hash_item;
	uint64_t key, version;
	uint64_t datasets; /* a bit for each dataset that it was warmed for */
	LIST_HEAD(, cached_block) blocks;
	struct large_file *large; /* NULL for a small file; see LARGE_FILE_SIZE */
	struct file_label label;
	msec32_t measured_at; /* when blocks_file_info() last saw this version */
};

/* A file with data at or beyond this offset gets a struct large_file, as does a written file. */
#define LARGE_FILE_SIZE (32 * BLOCK_SIZE)

/* A struct large_file is charged this many bytes, which covers its totals for a few disks. */
#define LARGE_FILE_COST 240

/* These walks over a large file's blocks go a step at a time. */
enum large_file_walk {
	WALK_EVICT, /* evicts data for a quota, or frees a discarded file */
	WALK_DIRTY, /* marks segments dirty after a change of label or datasets */
	FILE_WALKS,
};

/* These totals and positions spare operations on a large file a visit to all of its blocks. */
struct large_file {
	struct cached_file *file;
	TAILQ_ENTRY(large_file) entry; /* in the shard's list, while `deferred` is set */
	bool deferred;                 /* index_finish_deferred() has work to do for it */
	bool discarded;                /* it is in no lookup or total, and is being freed */
	struct cached_block *next_block[FILE_WALKS];

	uint64_t cached[REUSE_TIERS];
	struct large_file_disk *disk_only; /* by disk, the bytes that have no lasting copy */
	uint32_t disk_count;

	/* These are for a written file, whose `version` is made up. */
	bool has_fetched;     /* some of the data is from the NAS, and so may be another host's */
	uint64_t nas_version; /* the NAS's version that the data is valid for, or 0 */

	uint64_t written_bytes;             /* in its `written` extents */
	struct quota_account *written_in;   /* whose `written` list it is in, or NULL */
	TAILQ_ENTRY(large_file) by_account; /* protected by lists_lock */
};

struct index_shard {
	_Alignas(64) pthread_mutex_t lock;
	_Atomic unsigned waiting;  /* threads that are waiting for the lock */
	_Atomic unsigned acquired; /* how often a thread has got the lock after a wait */
	struct hashtable files, blocks;
	int64_t invalidated_at; /* when this host last changed one of the shard's files */
	size_t clock_hand;      /* the next bucket to search for a quota */
	TAILQ_HEAD(, large_file) deferred;

	/*
	 * This bitmap is hashed by file. It marks the files that this host changed while a disk was
	 * not up, so that the disk's stale records of them are not loaded later.
	 */
	uint64_t changed[INDEX_CHANGED_BITS / 64];
};

/* Each rule and each export has a quota_account; label.c assigns them. */
struct quota_account {
	_Atomic uint64_t quota; /* in bytes, or CONFIG_UNLIMITED */
	_Atomic(enum config_tier) tier;
	_Atomic uint32_t export;   /* the export's id */
	const char *rule;          /* the rule's name, or NULL; main thread only */
	_Atomic uint64_t cached;   /* bytes of data in both tiers, each counted once */
	_Atomic uint64_t reserved; /* by block_evict_reserve_quota() */

	/* These files have `written` extents. The oldest is first. lists_lock protects the list. */
	TAILQ_HEAD(, large_file) written;
};

TAILQ_HEAD(mem_copy_queue, mem_copy);

struct block_index {
	struct index_shard shards[INDEX_SHARDS];
	struct quota_account accounts[BLOCKS_MAX_ACCOUNTS];
	struct reuse_group *groups;
	struct mem_budget *budget;
	_Atomic uint64_t memory_limit;

	_Atomic uint64_t files;
	_Atomic uint64_t bytes;               /* memory that the index itself takes */
	_Atomic uint64_t resident;            /* memory that the resident copies take */
	_Atomic uint64_t written;             /* the part of `resident` that is COPY_WRITTEN */
	_Atomic uint64_t cached[REUSE_TIERS]; /* bytes of data, by enum config_tier */
	_Atomic uint64_t freed;               /* running total of resident memory freed */
	_Atomic uint64_t pinned, protected;   /* dataset masks from blocks_protect() */
	_Atomic uint64_t deferred;            /* files in the shards' `deferred` lists */
	_Atomic unsigned clock_hand;          /* the next shard to search for a quota */
	_Atomic msec32_t full_at;             /* when evicting for the index last failed, or 0 */
	atomic_bool pins_known;               /* blocks_protect() has been called */
	_Atomic unsigned disks_down;          /* not up, so they may have unloaded records */

	pthread_mutex_t lists_lock; /* protects the lists, and each copy's place in them */
	struct mem_copy_queue lists[COPY_BUSY];
	size_t list_sizes[COPY_BUSY];
};

/* A locked_shard is a shard that this thread has locked, and the file that it is working on. */
struct locked_shard {
	struct block_index *index;
	struct index_shard *shard;
	uint64_t key;
	struct cached_file *file; /* the file with `key`, or NULL if none is cached */

	/*
	 * A background thread sets this, so that the pages of freed data go back to the system at
	 * once. A later memory_trim() would hold the allocator's lock for that work.
	 */
	bool in_background;
};

/* A cursor is valid until an extent is added to its block or removed from it. */
struct extent_cursor {
	struct cached_block *block;
	struct extent *extent;
};

struct block_index *index_new(uint64_t memory_limit, struct mem_budget *budget);
void index_free(struct block_index *index);

/* Unlike pthread_mutex_lock(), this is sure to get the lock at the next index_yield(). */
void index_lock_shard(struct index_shard *shard);

/* Locks the shard of the file with this key, and looks the file up. */
struct locked_shard index_lock_file(struct block_index *index, uint64_t file);

/* Unlocks the shard. The file is freed if it has no extent left. */
void index_unlock_file(struct locked_shard *locked);

/* Calls `visit` for each file in one bucket of the shard's `files`. locked.file need not be set. */
void index_visit_bucket(struct locked_shard locked, size_t bucket,
			void (*visit)(struct locked_shard *locked, void *context), void *context);

/* An extent_filter returns whether to remove the extent. It may change an extent that it keeps. */
typedef bool extent_filter(struct locked_shard *locked, struct extent *extent, void *context);

/* Filters the extents in one bucket of the shard's `blocks`, including those of discarded files. */
void index_filter_bucket(struct locked_shard locked, size_t bucket, extent_filter *should_remove,
			 void *context);

/*
 * Lets the threads that wait for the shard have it, and then locks it again. It is for long work in
 * one shard. It sleeps, so no event loop may call it.
 */
void index_yield(const struct locked_shard *locked);

/* Does the work that was deferred before this call. No event loop may call it. */
void index_finish_deferred(struct block_index *index);

bool index_has_file(struct block_index *index, uint64_t file);

/*
 * Drops a file that this host has changed, and keeps out the replies that are still on their way.
 * `now` is on the clock of meta_now().
 */
void index_invalidate_file(struct block_index *index, uint64_t file, int64_t now);

/* Returns whether the file may have been invalidated while a disk was not up. */
bool index_may_have_changed(const struct locked_shard *locked);

/* Counts `disks_down` down, and clears the `changed` bitmaps once all disks are up. */
void index_note_disk_up(struct block_index *index);

/* Makes locked->file exist with this version and label. Data of another version is dropped. */
void index_set_version(struct locked_shard *locked, uint64_t version,
		       const struct file_label *label);

/*
 * Like index_set_version(), for a file that this host is writing. It also removes what overlaps
 * `range`, and keeps out the replies that are still on their way. `now` is from meta_now().
 */
void index_prepare_write(struct locked_shard *locked, struct cache_range range,
			 const struct file_label *label, int64_t now);

/*
 * Lets READs of `nas_version` use the data that is stored under the made-up `version`. Returns
 * false if the file has no such data, or if some of it was fetched, as our own calls can hide
 * another host's write to those bytes.
 */
bool index_confirm_written(struct block_index *index, uint64_t file, uint64_t version,
			   uint64_t nas_version);

/* Sets or clears the extent's `written`. */
void index_set_written(struct locked_shard *locked, struct extent_cursor cursor, bool written,
		       msec32_t now);

/* Moves the file to the label's account and group. A label with an unknown path changes nothing. */
void index_set_label(struct locked_shard *locked, const struct file_label *label);

void index_set_datasets(struct locked_shard *locked, uint64_t datasets);

/* Removes all of the file's extents. locked->file may be NULL before and after. */
void index_drop_file(struct locked_shard *locked);

/* Counts neither transient data nor what is only on an unreadable disk. */
uint64_t index_cached_bytes(const struct locked_shard *locked);

/* Finds the first extent that ends after `offset`, within the block of `offset`. */
bool index_seek(const struct locked_shard *locked, uint64_t offset, struct extent_cursor *cursor);

/*
 * Finds the extent at `offset` that has `copy`. The copy may have been freed, as only its address
 * is compared. On success, locked->file is that extent's file, which may be a discarded one.
 */
bool index_seek_copy(struct locked_shard *locked, uint64_t offset, const struct mem_copy *copy,
		     struct extent_cursor *cursor);

/* Finds the extent that has exactly this range and version. */
bool index_find_extent(const struct locked_shard *locked, struct cache_range range,
		       struct extent_cursor *cursor);

/*
 * Adds an extent with neither copy nor record. The range must not overlap another extent. Returns
 * false if the block already has INDEX_MAX_EXTENTS.
 */
bool index_insert_extent(struct locked_shard *locked, struct cache_range range, msec32_t now,
			 struct extent_cursor *cursor);

void index_remove_extent(struct locked_shard *locked, struct extent_cursor cursor);

/* Removes each extent that overlaps `range`, which must lie within one block. */
void index_remove_range(struct locked_shard *locked, struct cache_range range);

/*
 * Removes the file's extents that `should_remove` picks. For a large file, each call does one step,
 * and the next call continues from there.
 */
void index_filter_file(struct locked_shard *locked, extent_filter *should_remove, void *context);

/*
 * Every change to an extent's copy or record must lie between these two calls, which keep the
 * totals and the lists right. index_end_update() removes an extent that is left with neither.
 */
void index_begin_update(struct locked_shard *locked, struct extent *extent);
void index_end_update(struct locked_shard *locked, struct extent_cursor cursor, msec32_t now);

/*
 * Gives an extent without a copy one that is made from `init`, whose position need not be set. It
 * calls index_begin_update() and index_end_update() itself.
 */
void index_add_copy(struct locked_shard *locked, struct extent_cursor cursor, struct mem_copy init,
		    msec32_t now);

/* Call these two only between index_begin_update() and index_end_update(). */
void index_drop_copy(struct locked_shard *locked, struct extent *extent);
void index_drop_record(struct extent *extent);

/* Asks the disk's thread to rewrite the segment's index file. */
void segment_mark_dirty(struct segment *segment);

static inline bool
file_is_discarded(const struct cached_file *file)
{
	return file->large != NULL && file->large->discarded;
}

static inline bool
file_is_written(const struct cached_file *file)
{
	return file->large != NULL && version_is_made_up(file->version);
}

/* Returns whether the file's data is that of `version` on the NAS. */
static inline bool
file_has_version(const struct cached_file *file, uint64_t version)
{
	return file->version == version ||
	       (file_is_written(file) && file->large->nas_version == version);
}

static inline bool
file_is_protected(const struct locked_shard *locked)
{
	return (locked->file->datasets & locked->index->protected) != 0;
}

static inline struct quota_account *
file_account(const struct locked_shard *locked)
{
	return &locked->index->accounts[locked->file->label.account];
}

static inline bool
quota_has_room(const struct quota_account *account, uint64_t bytes)
{
	return account->quota == CONFIG_UNLIMITED || account->cached + bytes <= account->quota;
}

static inline struct cache_range
cursor_range(struct extent_cursor cursor)
{
	return (struct cache_range){ cursor.block->file->key, cursor.block->file->version,
				     cursor.block->offset + cursor.extent->start,
				     cursor.extent->size };
}

/* The extent must have a record. */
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

static inline bool
extent_has_kept_copy(const struct extent *extent)
{
	return extent->copy != NULL && (extent->copy->resident || extent->copy->writing);
}

/* An extent stays cached if it has a record, is about to get one, or is resident. */
static inline bool
extent_is_kept(const struct extent *extent)
{
	return extent->segment != NULL || extent_has_kept_copy(extent);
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
