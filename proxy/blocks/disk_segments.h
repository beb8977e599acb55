/*
 * Manages the segments of one cache disk. It loads their index files at the start, keeps those
 * files in step with the index in memory, appends new records to the current segment, and removes
 * segments. Only the disk's own thread may call these functions, except for
 * disk_segments_max_growth(). One that returns false has reported the error with disk_fail().
 *
 * Segments are not synced, so a power failure can lose recent records; their checksums reveal that.
 */
#ifndef PROXY_BLOCKS_DISK_SEGMENTS_H
#define PROXY_BLOCKS_DISK_SEGMENTS_H

#include "proxy/blocks/disk.h"
#include "proxy/blocks/index_disk.h"

/* Loads the records of an earlier run, the newest first. A stop also makes it return false. */
bool disk_segments_load(struct disk *disk);

/* Removes all the disk's segments from memory and from the index, but leaves their files. */
void disk_segments_unload(struct disk *disk);

/* Deletes a segment's files, and drops the records that are still live in it. */
bool disk_segments_remove(struct disk *disk, struct segment *segment);

/*
 * Rewrites the index files of dirty segments: dead entries are erased, and the others get their
 * file's current path digest and datasets. A segment without live records is removed.
 */
bool disk_segments_sync(struct disk *disk);

/* A disk_writer has the current segment's files, and the records that have not been flushed yet. */
struct disk_writer *disk_writer_new(void);
void disk_writer_free(struct disk_writer *writer);

/* Returns the most disk space that appending a record with this much data can take. */
uint64_t disk_segments_max_growth(uint32_t data_size);

/*
 * Copies a record into the staging buffer, and takes over `write`, which may be NULL. The index
 * learns of the record when it is flushed.
 */
bool disk_segments_append(struct disk *disk, struct segment_entry entry, const char *data,
			  struct record_source from, struct disk_write *write);

/* Writes the staged records, all with one write, and enters them in the index. */
bool disk_segments_flush(struct disk *disk);

/* Returns the segment that is being appended to, or NULL. */
const struct segment *disk_segments_current(const struct disk *disk);

/* Closes the current segment, so that the next record starts a new one. Flush first. */
void disk_segments_close_current(struct disk *disk);

#endif
