/*
 * These are the index operations of the disk tier. They track which extents have a record on a
 * disk, and where. Each locks a shard itself, so any thread may call them with no shard locked.
 *
 * A record is live while an extent of the index refers to it, and dead after that.
 */
#ifndef PROXY_BLOCKS_INDEX_DISK_H
#define PROXY_BLOCKS_INDEX_DISK_H

#include "proxy/blocks/index.h"

/*
 * A record_source says what a new record is written from. That is a record in `segment`, which is
 * being moved, or if `segment` is NULL, the copy that was loaded under `fill_id`.
 */
struct record_source {
	const struct segment *segment;
	uint64_t fill_id;
};

/*
 * Sets `writing` on a resident extent that has no record. Returns false if there is no such extent,
 * or if it is already being written.
 */
bool index_disk_begin_write(struct block_index *index, struct cache_range range);

/*
 * Looks up the extent at entry->range, which is waiting to be written. Sets *data, *source, and the
 * export, digest and datasets of `entry`. Returns a hold on the data's buffer, or NULL if the
 * extent is gone.
 */
struct buffer *index_disk_get_data(struct block_index *index, struct segment_entry *entry,
				   const char **data, struct record_source *source);

/* Ends an extent's wait for a write that will not happen. */
void index_disk_cancel_write(struct block_index *index, struct cache_range range, msec32_t now);

/* Enters a written record. It is dead from the start if `source` has left the index. */
void index_disk_end_write(struct block_index *index, const struct segment_entry *entry,
			  struct segment *segment, struct record_source source, msec32_t now);

/*
 * Enters a record of an earlier run, unless newer data, a change to the file, or its rule's tier or
 * quota forbids that.
 */
void index_disk_load_record(struct block_index *index, const struct segment_entry *entry,
			    struct segment *segment, const struct file_label *label, msec32_t now);

/* Updates `entry` from its file's label and datasets. Returns false if the record is dead. */
bool index_disk_refresh_entry(struct block_index *index, struct segment_entry *entry,
			      const struct segment *segment);

/* Returns whether the record is live, has no copy in memory, and is allowed one by its tier. */
bool index_disk_wants_copy(struct block_index *index, const struct segment_entry *entry,
			   const struct segment *segment);

/*
 * Makes `data` the record's resident copy. The caller has reserved its cost with
 * block_evict_reserve_memory(). That is given back if the copy is no longer wanted.
 */
void index_disk_add_copy(struct block_index *index, const struct segment_entry *entry,
			 const struct segment *segment, struct buffer *data, msec32_t now);

enum record_gc_status {
	RECORD_DEAD,
	RECORD_EVICTABLE,
	RECORD_KEEP,
};

/*
 * Returns whether a record is dead, or else whether `space` may evict it; see
 * block_evict_allowed(). For a live record, it sets *idle to the milliseconds since its last use.
 */
enum record_gc_status index_disk_record_status(struct block_index *index,
					       const struct segment_entry *entry,
					       const struct segment *segment,
					       struct space_request space, bool lenient,
					       msec32_t now, uint32_t *idle);

/* Removes a record from the index. Returns false if it was already dead. */
bool index_disk_drop_record(struct block_index *index, const struct disk_location *location);

#endif
