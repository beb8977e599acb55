#include "proxy/blocks/disk_io.h"

#include <stdlib.h>

#include "proxy/blocks/disk_read.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define READ_TIMEOUT SECOND

struct disk_io_request {
	struct disk_read read; /* first, as the disk frees one that is abandoned */
	TAILQ_ENTRY(disk_io_request) entry;
	struct disk_read_tracker *io;
	int64_t started_at;
	disk_read_callback *done;
	void *context;
};

TAILQ_HEAD(disk_io_queue, disk_io_request);

struct disk_read_tracker {
	struct mailbox *mailbox;
	struct disk_io_queue requests; /* the oldest first */
};

struct disk_read_tracker *
disk_read_tracker_new(struct event_base *base)
{
	struct disk_read_tracker *tracker = NEW(struct disk_read_tracker);

	tracker->mailbox = mailbox_new(base);
	TAILQ_INIT(&tracker->requests);
	return tracker;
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
disk_read_start(struct disk_read_tracker *tracker, const struct disk_location *location,
		uint64_t offset, uint32_t size, disk_read_callback *done, void *context)
{
	struct disk_io_request *request = must(malloc(sizeof(*request)));
	uint32_t from = (uint32_t)(offset - location->range.offset);

	*request = (struct disk_io_request){
		.read = { .location = *location,
			  .from = from,
			  .size = size,
			  .buffer = must(buffer_new(disk_read_buffer_size(from, size))),
			  .mailbox = tracker->mailbox,
			  .done = on_read_done },
		.io = tracker,
		.started_at = clock_now(),
		.done = done,
		.context = context
	};
	if (!disk_read_submit(&request->read)) {
		buffer_release(request->read.buffer);
		free(request);
		return false;
	}
	TAILQ_INSERT_TAIL(&tracker->requests, request, entry);
	return true;
}

static void
abandon_request(struct disk_read_tracker *tracker, struct disk_io_request *request, bool stalled)
{
	const struct disk_flags *flags = request->read.location.disk;
	disk_read_callback *done = request->done;
	void *context = request->context;

	TAILQ_REMOVE(&tracker->requests, request, entry);
	request->io = NULL;
	if (!disk_read_abandon(&request->read))
		return;
	if (stalled)
		disk_read_report_stall(flags, READ_TIMEOUT);
	done(context, 0, 0, NULL, NULL);
}

void
disk_read_tracker_tick(struct disk_read_tracker *tracker, int64_t now)
{
	struct disk_io_request *request;

	while ((request = TAILQ_FIRST(&tracker->requests)) != NULL &&
	       (now - request->started_at >= READ_TIMEOUT ||
		!request->read.location.disk->readable))
		abandon_request(tracker, request, true);
}

void
disk_read_tracker_free(struct disk_read_tracker *tracker)
{
	while (!TAILQ_EMPTY(&tracker->requests))
		abandon_request(tracker, TAILQ_FIRST(&tracker->requests), false);
	mailbox_free(tracker->mailbox);
	free(tracker);
}
