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

#include "metacache/table.h"
#include "nfs/buffer.h"
#include "proxy/blocks/large_file.h"
#include "proxy/front/budget.h"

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
enum standing {
	STANDING_RESIDENT,
	STANDING_UNREAD, /* a guest that was read ahead */
	STANDING_SPENT,  /* a guest that may go at any time */
	STANDING_HELD,   /* a guest that is on its way in, or to a disk; in no list */
};

struct copy {
	TAILQ_ENTRY(copy) entry;
	uint64_t file, offset;
	moment since; /* in its list */
	enum standing standing;

	struct buffer *buffer; /* NULL while it is loading */
	char *data;
	uint64_t ticket; /* of the flight that loads it */
	uint32_t cost;
	bool resident, writing;
	bool awaited; /* while it was loading */
	bool unread;
	bool fetched; /* from the NAS, for a reader: its first use is no hit */
};

struct extent {
	uint32_t start, size; /* within the block */
	moment used_at;
	uint32_t position;
	struct segment *segment; /* or NULL */
	struct copy *copy;       /* or NULL */
};

struct block {
	struct hashtable_item link;
	LIST_ENTRY(block) siblings;
	struct file *file;
	uint64_t offset;
	uint32_t count;
	struct extent extents[]; /* in order, and apart */
};

struct file {
	struct hashtable_item link;
	uint64_t key, version;
	uint64_t datasets;
	LIST_HEAD(, block) blocks;
	struct large_file *large; /* or NULL */
	struct label label;
	moment measured_at; /* when it was last found to be part of a tree, at this version */
};

struct index_shard {
	_Alignas(64) pthread_mutex_t lock;
	_Atomic unsigned waiting, admitted; /* threads that wait for the lock, and that ever did */
	struct hashtable files, blocks;
	int64_t forgot_at; /* when one of its files was last changed by us */
	size_t hand;
	TAILQ_HEAD(, large_file) deferred;

	/* A bit for each file that we have changed while a disk was not up. Files share them. */
	uint64_t changed[INDEX_CHANGED_BITS / 64];
};

struct account {
	_Atomic uint64_t quota; /* or CONFIG_UNLIMITED */
	_Atomic(enum config_tier) tier;
	_Atomic uint32_t export; /* its id */
	const char *rule;        /* its name, or NULL; for the main thread */
	_Atomic uint64_t held, promised;
};

TAILQ_HEAD(copy_queue, copy);

struct index {
	struct index_shard shards[INDEX_SHARDS];
	struct account accounts[BLOCKS_MAX_ACCOUNTS];
	struct group *groups;
	struct mem_budget *budget;
	_Atomic uint64_t memory_limit;

	_Atomic uint64_t files, bytes; /* of the index itself */
	_Atomic uint64_t resident;     /* what the residents cost */
	_Atomic uint64_t held[REUSE_TIERS];
	_Atomic uint64_t freed; /* of residents, ever, but for those of discarded files */
	_Atomic uint64_t pinned, protected;
	_Atomic uint64_t deferred; /* files in the shards' lists of that name */
	_Atomic unsigned hand;
	_Atomic moment cramped_at; /* when no resident would last make way for the index; or 0 */
	atomic_bool knows_pins;
	_Atomic unsigned disks_away; /* whose files may have records that are not here */

	pthread_mutex_t lists_lock;
	struct copy_queue lists[STANDING_HELD];
	size_t list_sizes[STANDING_HELD];
};

/* One file's stop in the index, locked. */
struct stop {
	struct index *index;
	struct index_shard *shard;
	uint64_t key;
	struct file *file; /* or NULL */

	/* Freed data goes back to the system here, as memory_trim() would lock the allocator for
	 * it. */
	bool in_background;
};

/* An extent. It lasts until one is added to its block or removed. */
struct cursor {
	struct block *block;
	struct extent *extent;
};

struct index *index_new(uint64_t memory_limit, struct mem_budget *mem_budget);
void index_free(struct index *index);

/* Unlike a plain lock of the mutex, it is sure to get in at the next index_yield(). */
void index_lock_shard(struct index_shard *shard);

struct stop index_enter(struct index *index, uint64_t file);

/* A file that has no extent left goes. */
void index_leave(struct stop *stop);

/* Shows each file of one bucket to `visit`. The stop's shard is locked, and it needs no file. */
void index_visit(struct stop stop, size_t bucket, void (*visit)(struct stop *stop, void *context),
		 void *context);

/* Says whether an extent is to be removed, and may change it if not. */
typedef bool extent_chooser(struct stop *stop, struct extent *extent, void *context);

/* Likewise for the extents of one bucket of blocks, those of discarded files too. */
void index_sift(struct stop stop, size_t bucket, extent_chooser *chosen, void *context);

/*
 * For a thread that has long work in a shard, and is no event loop. Lets in those that wait for the
 * lock.
 */
void index_yield(const struct stop *stop);

/* Does the work that was deferred before the call. Not for an event loop. */
void index_finish_deferred(struct index *index);

bool index_has_file(struct index *index, uint64_t file);

/* Forgets a file that we have changed, and keeps out the replies that are still on their way. */
void index_forget_file(struct index *index, uint64_t file, int64_t now);

/* Whether it may have been forgotten while a disk was away, whose records of it are then stale. */
bool stop_may_have_changed(const struct stop *stop);

/* One of `disks_away` is up. */
void index_note_return(struct index *index);

/* Makes the file, or has it be of this version and no other. */
void stop_adopt(struct stop *stop, uint64_t version, const struct label *label);
void stop_relabel(struct stop *stop, const struct label *label);
void stop_mark(struct stop *stop, uint64_t datasets);

/* Removes all its extents. The stop may be left without a file. */
void stop_empty(struct stop *stop);

/* Those that can be read, without the guests. */
uint64_t stop_kept_bytes(const struct stop *stop);

/* The first extent of the offset's block that ends after it. */
bool stop_seek(const struct stop *stop, uint64_t offset, struct cursor *cursor);

/* The extent at that offset which has this copy. The stop's file may become a discarded one. */
bool stop_seek_copy(struct stop *stop, uint64_t offset, const struct copy *copy,
		    struct cursor *cursor);

/* The extent that is exactly this range. */
bool stop_find(const struct stop *stop, struct range range, struct cursor *cursor);

/* Adds an empty extent where there is none. Returns false if its block has too many. */
bool stop_insert(struct stop *stop, struct range range, moment now, struct cursor *cursor);
void stop_remove(struct stop *stop, struct cursor cursor);

/* Removes those that `chosen` picks. Of a large file, each call looks at one more step's worth. */
void stop_sift(struct stop *stop, extent_chooser *chosen, void *context);

/* Every change to an extent's copy or segment lies between these. The second may remove it. */
void extent_open(struct stop *stop, struct extent *extent);
void extent_close(struct stop *stop, struct cursor cursor, moment now);

/* For an extent that is closed and has none. The model need not say where it lies. */
void extent_add_copy(struct stop *stop, struct cursor cursor, struct copy model, moment now);

/* Both are for an extent that is open. */
void extent_drop_copy(struct stop *stop, struct extent *extent);
void extent_drop_record(struct extent *extent);

void segment_soil(struct segment *segment);

static inline bool
file_is_discarded(const struct file *file)
{
	return file->large != NULL && file->large->discarded;
}

static inline struct range
cursor_range(struct cursor cursor)
{
	return (struct range){ cursor.block->file->key, cursor.block->file->version,
			       cursor.block->offset + cursor.extent->start, cursor.extent->size };
}

/* For an extent that has a record. */
static inline struct location
cursor_location(struct cursor cursor)
{
	return segment_location(cursor.extent->segment, cursor.extent->position,
				cursor_range(cursor));
}

static inline bool
extent_has_record(const struct extent *extent, const struct location *location)
{
	return extent->segment != NULL && extent->segment->shelf == location->shelf &&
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
	return extent->segment != NULL && extent->segment->shelf->readable;
}

#endif
