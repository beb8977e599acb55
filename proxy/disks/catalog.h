/* A disk's segments: loading their index files, keeping those true, and removal. Its steward. */
#ifndef PROXY_DISKS_CATALOG_H
#define PROXY_DISKS_CATALOG_H

#include "proxy/disks/disk.h"

/* `entries` is room for an index file. A false return has set the disk's state. */

bool catalog_load(struct disk *disk, char *entries);

/* Forgets all segments, and leaves their files. */
void catalog_unload(struct disk *disk);

struct segment *catalog_add(struct disk *disk, uint32_t number);
void catalog_resize(struct disk *disk, struct segment *segment, uint64_t footprint);

/* With whatever is still live in it. */
bool catalog_remove(struct disk *disk, struct segment *segment);

/* Erases dead entries and brings the others up to date. A segment with none left goes. */
bool catalog_tidy(struct disk *disk, char *entries);

#endif
