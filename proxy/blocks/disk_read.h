/*
 * Reads records from the cache disks, and verifies their checksums. A record that is damaged or
 * gone is removed from the index.
 *
 * A worker must not block on a disk, so it queues its reads for the disk's reader threads. The
 * worker's disk_read_tracker delivers the results on the worker's thread, and abandons reads that
 * take too long. Only that thread may use the tracker.
 */
#ifndef PROXY_BLOCKS_DISK_READ_H
#define PROXY_BLOCKS_DISK_READ_H

#include "nfs/buffer.h"
#include "proxy/blocks/segment.h"
#include "proxy/lib/mailbox.h"

struct disk;

/* Returns the size of the buffer that disk_read_sync() needs for these bytes of a record. */
size_t disk_read_buffer_size(uint32_t from, uint32_t size);

/*
 * Reads `size` bytes at offset `from` of a record's data, and points *data at them within `buffer`.
 * Returns 0, EBADMSG if the record is damaged or gone, or another errno. It blocks, so no event
 * loop may call it.
 */
int disk_read_sync(const struct disk_location *location, uint32_t from, uint32_t size,
		   struct buffer *buffer, char **data);

/* Joins the disk's reader threads, once disks_stop() has begun. Returns false if one is stuck. */
bool disk_read_stop_threads(struct disk *disk);

struct disk_read_tracker;

/*
 * Gets the result of a read. `data` lies within `buffer`, on which the callback may take a hold.
 * After a failure both are NULL, and `offset` and `size` mean nothing.
 */
typedef void disk_read_callback(void *context, uint64_t offset, uint32_t size,
				struct buffer *buffer, char *data);

struct disk_read_tracker *disk_read_tracker_new(struct mailbox *mailbox);

/* Calls the callbacks of all unfinished reads, and frees the tracker. */
void disk_read_tracker_free(struct disk_read_tracker *tracker);

/*
 * Starts a read of part of a record; `offset` is relative to the cached file. If the disk's queue
 * is full, `done` gets the failure before this returns.
 */
void disk_read_start(struct disk_read_tracker *tracker, const struct disk_location *location,
		     uint64_t offset, uint32_t size, disk_read_callback *done, void *context);

/* Fails the oldest reads if they have timed out, or if their disk has become unreadable. */
void disk_read_tracker_tick(struct disk_read_tracker *tracker, int64_t now);

#endif
