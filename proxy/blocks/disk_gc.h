/*
 * Frees space on a cache disk. Segments are only appended to, so space is freed a whole segment at
 * a time: the records that must stay are copied to the current segment, and the old one is removed.
 * Only the disk's own thread may call these functions.
 *
 * A segment with enough dead records is the first choice, because it costs no cached data.
 * The oldest with written data that nobody has read is the second. Otherwise segments are examined
 * in rotation, and block_evict_allowed() says which of their records may go.
 */
#ifndef PROXY_BLOCKS_DISK_GC_H
#define PROXY_BLOCKS_DISK_GC_H

#include "proxy/blocks/disk.h"

/* Collects segments until a record with `size` bytes of data fits. Returns whether it now does. */
bool disk_gc_make_room(struct disk *disk, struct space_request space, uint32_t size);

/*
 * Frees space until the disk is within disk_size and min_free, and its index within block_memory.
 * Pinned data goes last, with a warning in the log.
 */
void disk_gc_shrink(struct disk *disk);

#endif
