/* After a start, reads warmed data back into free memory, while no client reads. Its steward. */
#ifndef PROXY_DISKS_RECALL_H
#define PROXY_DISKS_RECALL_H

#include "proxy/disks/disk.h"

/* Does one segment. `entries` is room for an index file. Returns whether it could go on at once. */
bool disk_preload_segment(struct disk *disk, char *entries);

#endif
