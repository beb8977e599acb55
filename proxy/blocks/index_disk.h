/* The index as the disks use it: which extents have a record, and where. Any thread. */
#ifndef PROXY_BLOCKS_INDEX_DISK_H
#define PROXY_BLOCKS_INDEX_DISK_H

#include "proxy/blocks/index.h"

/* What a record is written from: another record, or the copy that came with a ticket. */
struct record_source {
	const struct segment *segment;
	uint64_t fill_id;
};

/* Has a resident without a record wait for one. Returns false if it is no such thing. */
bool index_disk_begin_write(struct block_index *index, struct cache_range range);

/* Lends the data of an extent that waits for its record, and describes it. NULL if it has gone. */
struct buffer *index_disk_get_data(struct block_index *index, struct segment_entry *entry,
				   const char **data, struct record_source *source);

/* It gets none. */
void index_disk_cancel_write(struct block_index *index, struct cache_range range, msec32_t now);

/* A record has been written. It counts only if what it was written from is still there. */
void index_disk_end_write(struct block_index *index, const struct segment_entry *entry,
			  struct segment *segment, struct record_source source, msec32_t now);

/* Takes in a record of an earlier run, unless something newer is in its way. */
void index_disk_load_record(struct block_index *index, const struct segment_entry *entry,
			    struct segment *segment, const struct file_label *label, msec32_t now);

/* Returns false if the record is dead. Otherwise it brings the entry up to date. */
bool index_disk_refresh_entry(struct block_index *index, struct segment_entry *entry,
			      const struct segment *segment);

/* Whether it is live, and may have a copy in memory but has none. */
bool index_disk_wants_copy(struct block_index *index, const struct segment_entry *entry,
			   const struct segment *segment);

/* Its room as a resident has been taken, and is given back if the data is not wanted. */
void index_disk_add_copy(struct block_index *index, const struct segment_entry *entry,
			 const struct segment *segment, struct buffer *data, msec32_t now);

enum record_gc_status {
	RECORD_DEAD,
	RECORD_EVICTABLE,
	RECORD_KEEP,
};

/* Sets *idle unless it is dead. */
enum record_gc_status index_disk_record_status(struct block_index *index,
					       const struct segment_entry *entry,
					       const struct segment *segment,
					       struct space_request space, bool lenient,
					       msec32_t now, uint32_t *idle);

/* Forgets a record. Returns false if the index had done so already. */
bool index_disk_drop_record(struct block_index *index, const struct disk_location *location);

#endif
