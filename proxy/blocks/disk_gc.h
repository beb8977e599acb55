/* Frees a disk's space a segment at a time, moving the records that are to stay. Its steward. */
#ifndef PROXY_BLOCKS_DISK_GC_H
#define PROXY_BLOCKS_DISK_GC_H

#include "proxy/blocks/disk.h"

/* Returns whether there is now room for a record of that much data. */
bool disk_gc_make_room(struct disk *disk, struct space_request space, uint32_t size);

/* Gives up what is over disk_size or into min_free, pinned data last and with a warning. */
void disk_gc_shrink(struct disk *disk);

#endif
