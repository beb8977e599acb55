/* A disk's segments: loading their index files, keeping those true, and removal. Its steward. */
#ifndef PROXY_BLOCKS_DISK_SEGMENTS_H
#define PROXY_BLOCKS_DISK_SEGMENTS_H

#include "proxy/blocks/disk.h"
#include "proxy/blocks/index_disk.h"

/* `entries` is room for an index file. A false return has set the disk's state. */

bool disk_segments_load(struct disk *disk);

/* Forgets all segments, and leaves their files. */
void disk_segments_unload(struct disk *disk);

/* With whatever is still live in it. */
bool disk_segments_remove(struct disk *disk, struct segment *segment);

/* Erases dead entries and brings the others up to date. A segment with none left goes. */
bool disk_segments_sync(struct disk *disk);

struct disk_writer *disk_writer_new(void);
void disk_writer_free(struct disk_writer *writer);

/* The most by which a record makes the disk's segments grow. */
uint64_t disk_segments_max_growth(uint32_t data_size);

/*
 * Copies the data, and takes the order over, if there is one. The record counts once it has been
 * flushed. A false return, here too, has set the disk's state.
 */
bool disk_segments_append(struct disk *disk, struct segment_entry entry, const char *data,
			  struct record_source from, struct disk_write *write);
bool disk_segments_flush(struct disk *disk);

/* Or NULL. */
const struct segment *disk_segments_current(const struct disk *disk);

/* After a flush. */
void disk_segments_close_current(struct disk *disk);

#endif
