/* Reads records and checks them, on threads that each disk starts as it needs them. Any thread. */
#ifndef PROXY_BLOCKS_DISK_READ_H
#define PROXY_BLOCKS_DISK_READ_H

#include <event2/event.h>

#include "nfs/buffer.h"
#include "proxy/blocks/segment.h"

struct disk;

size_t disk_read_buffer_size(uint32_t from, uint32_t size);

/* Waits on the disk. Returns 0, EBADMSG for a record that is damaged or gone, or an errno. */
int disk_read_sync(const struct disk_location *location, uint32_t from, uint32_t size,
		   struct buffer *buffer, char **data);

/* Returns false if one of the disk's readers is stuck. */
bool disk_read_stop_threads(struct disk *disk);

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
