/* One stage's reads from the cache disks, given up if they take too long. Its worker's thread. */
#ifndef PROXY_BLOCKS_PORTER_H
#define PROXY_BLOCKS_PORTER_H

#include <event2/event.h>

#include "nfs/buffer.h"
#include "proxy/blocks/segment.h"

struct porter;

/* `data` lies in the buffer, of which the callee may take a hold. Both are NULL after a failure. */
typedef void porter_callback(void *context, uint64_t offset, uint32_t size, struct buffer *buffer,
			     char *data);

struct porter *porter_new(struct event_base *base);

/* Those that are still out fail. */
void porter_free(struct porter *porter);

/* Reads a part of a record, by its offset in the file. Returns false if the disk is too busy. */
bool porter_fetch(struct porter *porter, const struct location *location, uint64_t offset,
		  uint32_t size, porter_callback *done, void *context);

void porter_tick(struct porter *porter, int64_t now);

#endif
