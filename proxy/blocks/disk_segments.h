/* A disk's segments: loading their index files, keeping those true, and removal. Its steward. */
#ifndef PROXY_BLOCKS_DISK_SEGMENTS_H
#define PROXY_BLOCKS_DISK_SEGMENTS_H

#include "proxy/blocks/disk.h"

/* `entries` is room for an index file. A false return has set the disk's state. */

bool disk_segments_load(struct disk *disk, char *entries);

/* Forgets all segments, and leaves their files. */
void disk_segments_unload(struct disk *disk);

struct segment *add_segment(struct disk *disk, uint32_t number);
void set_disk_usage(struct disk *disk, struct segment *segment, uint64_t disk_usage);

/* With whatever is still live in it. */
bool disk_segments_remove(struct disk *disk, struct segment *segment);

/* Erases dead entries and brings the others up to date. A segment with none left goes. */
bool disk_segments_sync(struct disk *disk, char *entries);

#endif
