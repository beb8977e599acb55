/* One stage's reads from the cache disks, given up if they take too long. Its worker's thread. */
#ifndef PROXY_BLOCKS_DISK_IO_H
#define PROXY_BLOCKS_DISK_IO_H

#include <event2/event.h>

#include "nfs/buffer.h"
#include "proxy/blocks/segment.h"

struct disk_io;

/* `data` lies in the buffer, of which the callee may take a hold. Both are NULL after a failure. */
typedef void disk_io_callback(void *context, uint64_t offset, uint32_t size, struct buffer *buffer,
			      char *data);

struct disk_io *disk_io_new(struct event_base *base);

/* Those that are still out fail. */
void disk_io_free(struct disk_io *io);

/* Reads a part of a record, by its offset in the file. Returns false if the disk is too busy. */
bool disk_io_read(struct disk_io *io, const struct disk_location *location, uint64_t offset,
		  uint32_t size, disk_io_callback *done, void *context);

void disk_io_tick(struct disk_io *io, int64_t now);

#endif
