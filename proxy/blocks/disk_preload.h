/* After a start, reads warmed data back into free memory, while no client reads. Its steward. */
#ifndef PROXY_BLOCKS_DISK_PRELOAD_H
#define PROXY_BLOCKS_DISK_PRELOAD_H

#include "proxy/blocks/disk.h"

/* Does one segment. `entries` is room for an index file. Returns whether it could go on at once. */
bool preload_segment(struct disk *disk, char *entries);

#endif
