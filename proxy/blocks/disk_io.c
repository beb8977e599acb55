#include "proxy/blocks/disk_io.h"

#include <stdlib.h>

#include "proxy/blocks/disk_read.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define READ_TIMEOUT SECOND

struct disk_io_request {
	struct disk_read read; /* first, as the disk frees one that is abandoned */
	TAILQ_ENTRY(disk_io_request) entry;
	struct disk_io *io;
	int64_t started_at;
	disk_io_callback *done;
	void *context;
};

TAILQ_HEAD(disk_io_queue, disk_io_request);

struct disk_io {
	struct mailbox *mailbox;
	struct disk_io_queue requests; /* the oldest first */
};

struct disk_io *
disk_io_new(struct event_base *base)
{
	struct disk_io *io = NEW(struct disk_io);

	io->mailbox = mailbox_new(base);
	TAILQ_INIT(&io->requests);
	return io;
}

static void
on_read_done(void *argument)
{
	struct disk_io_request *request = argument;
	struct disk_read *read = &request->read;

	if (request->io != NULL)
		TAILQ_REMOVE(&request->io->requests, request, entry);
	request->done(request->context, read->location.range.offset + read->from, read->size,
		      read->data != NULL ? read->buffer : NULL, read->data);
	buffer_release(read->buffer);
	free(request);
}

bool
disk_io_read(struct disk_io *io, const struct disk_location *location, uint64_t offset,
	     uint32_t size, disk_io_callback *done, void *context)
{
	struct disk_io_request *request = must(malloc(sizeof(*request)));
	uint32_t from = (uint32_t)(offset - location->range.offset);

	*request = (struct disk_io_request){
		.read = { .location = *location,
			  .from = from,
			  .size = size,
			  .buffer = must(buffer_new(disk_read_buffer_size(from, size))),
			  .mailbox = io->mailbox,
			  .done = on_read_done },
		.io = io,
		.started_at = clock_now(),
		.done = done,
		.context = context
	};
	if (!disk_read_submit(&request->read)) {
		buffer_release(request->read.buffer);
		free(request);
		return false;
	}
	TAILQ_INSERT_TAIL(&io->requests, request, entry);
	return true;
}

static void
abandon_request(struct disk_io *io, struct disk_io_request *request, bool stalled)
{
	const struct disk_flags *flags = request->read.location.disk;
	disk_io_callback *done = request->done;
	void *context = request->context;

	TAILQ_REMOVE(&io->requests, request, entry);
	request->io = NULL;
	if (!disk_read_abandon(&request->read))
		return;
	if (stalled)
		disk_read_report_stall(flags, READ_TIMEOUT);
	done(context, 0, 0, NULL, NULL);
}

void
disk_io_tick(struct disk_io *io, int64_t now)
{
	struct disk_io_request *request;

	while ((request = TAILQ_FIRST(&io->requests)) != NULL &&
	       (now - request->started_at >= READ_TIMEOUT ||
		!request->read.location.disk->readable))
		abandon_request(io, request, true);
}

void
disk_io_free(struct disk_io *io)
{
	while (!TAILQ_EMPTY(&io->requests))
		abandon_request(io, TAILQ_FIRST(&io->requests), false);
	mailbox_free(io->mailbox);
	free(io);
}
