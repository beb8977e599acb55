/* Reads records and checks them, on threads that each disk starts as it needs them. Any thread. */
#ifndef PROXY_BLOCKS_DISK_READ_H
#define PROXY_BLOCKS_DISK_READ_H

#include "nfs/buffer.h"
#include "proxy/blocks/segment.h"
#include "proxy/lib/mailbox.h"

struct disk;

/* It is from malloc(), and may be the start of something larger. */
struct disk_read {
	struct disk_location location;
	uint32_t from, size;   /* within the record's data */
	struct buffer *buffer; /* of disk_read_buffer_size() */

	/* It is posted with the read, whose data is NULL if that has failed. */
	struct mailbox *mailbox;
	void (*done)(void *read);
	char *data;

	/* The disk's. */
	TAILQ_ENTRY(disk_read) entry;
	enum {
		READ_QUEUED,
		READ_RUNNING,
		READ_POSTED,
		READ_ABANDONED
	} state;
};

size_t disk_read_buffer_size(uint32_t from, uint32_t size);

/* Returns false if the disk has too much to do. */
bool disk_read_submit(struct disk_read *read);

/* Returns false if it has been posted. Otherwise it is freed, with its buffer, now or later. */
bool disk_read_abandon(struct disk_read *read);

/* Takes a disk out that has left a read waiting for so long. */
void disk_read_report_stall(const struct disk_flags *flags, int64_t waited);

/* Waits on the disk. Returns 0, EBADMSG for a record that is damaged or gone, or an errno. */
int disk_read_sync(const struct disk_location *location, uint32_t from, uint32_t size,
		   struct buffer *buffer, char **data);

/* Returns false if one of the disk's readers is stuck. */
bool disk_read_stop_threads(struct disk *disk);

#endif
