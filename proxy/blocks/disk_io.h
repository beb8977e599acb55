/* One stage's reads from the cache disks, given up if they take too long. Its worker's thread. */
#ifndef PROXY_BLOCKS_DISK_IO_H
#define PROXY_BLOCKS_DISK_IO_H

#include <event2/event.h>

#include "nfs/buffer.h"
#include "proxy/blocks/segment.h"

struct disk_read_tracker;

/* `data` lies in the buffer, of which the callee may take a hold. Both are NULL after a failure. */
typedef void disk_read_callback(void *context, uint64_t offset, uint32_t size,
				struct buffer *buffer, char *data);

struct disk_read_tracker *disk_read_tracker_new(struct event_base *base);

/* Those that are still out fail. */
void disk_read_tracker_free(struct disk_read_tracker *tracker);

/* Reads a part of a record, by its offset in the file. Returns false if the disk is too busy. */
bool disk_read_start(struct disk_read_tracker *tracker, const struct disk_location *location,
		     uint64_t offset, uint32_t size, disk_read_callback *done, void *context);

void disk_read_tracker_tick(struct disk_read_tracker *tracker, int64_t now);

#endif
