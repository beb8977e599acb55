#include "proxy/blocks/porter.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/disks/reader.h"

#define PATIENCE SECOND

struct trip {
	struct disk_read read; /* first, as the disk frees one that is abandoned */
	TAILQ_ENTRY(trip) entry;
	struct porter *porter;
	int64_t begun_at;
	porter_callback *done;
	void *context;
};

TAILQ_HEAD(trip_queue, trip);

struct porter {
	struct mailbox *mailbox;
	struct trip_queue trips; /* the oldest first */
};

struct porter *
porter_new(struct event_base *base)
{
	struct porter *porter = NEW(struct porter);

	porter->mailbox = mailbox_new(base);
	TAILQ_INIT(&porter->trips);
	return porter;
}

static void
on_read(void *argument)
{
	struct trip *trip = argument;
	struct disk_read *read = &trip->read;

	if (trip->porter != NULL)
		TAILQ_REMOVE(&trip->porter->trips, trip, entry);
	trip->done(trip->context, read->location.range.offset + read->from, read->size,
		   read->data != NULL ? read->buffer : NULL, read->data);
	buffer_release(read->buffer);
	free(trip);
}

bool
porter_fetch(struct porter *porter, const struct location *location, uint64_t offset, uint32_t size,
	     porter_callback *done, void *context)
{
	struct trip *trip = must(malloc(sizeof(*trip)));
	uint32_t from = (uint32_t)(offset - location->range.offset);

	*trip = (struct trip){ .read = { .location = *location,
					 .from = from,
					 .size = size,
					 .buffer = must(buffer_new(reader_room(from, size))),
					 .mailbox = porter->mailbox,
					 .done = on_read },
			       .porter = porter,
			       .begun_at = clock_now(),
			       .done = done,
			       .context = context };
	if (!reader_submit(&trip->read)) {
		buffer_release(trip->read.buffer);
		free(trip);
		return false;
	}
	TAILQ_INSERT_TAIL(&porter->trips, trip, entry);
	return true;
}

static void
give_up(struct porter *porter, struct trip *trip, bool stalled)
{
	const struct shelf *shelf = trip->read.location.shelf;
	porter_callback *done = trip->done;
	void *context = trip->context;

	TAILQ_REMOVE(&porter->trips, trip, entry);
	trip->porter = NULL;
	if (!reader_abandon(&trip->read))
		return;
	if (stalled)
		reader_report_stall(shelf, PATIENCE);
	done(context, 0, 0, NULL, NULL);
}

void
porter_tick(struct porter *porter, int64_t now)
{
	struct trip *trip;

	while ((trip = TAILQ_FIRST(&porter->trips)) != NULL &&
	       (now - trip->begun_at >= PATIENCE || !trip->read.location.shelf->readable))
		give_up(porter, trip, true);
}

void
porter_free(struct porter *porter)
{
	while (!TAILQ_EMPTY(&porter->trips))
		give_up(porter, TAILQ_FIRST(&porter->trips), false);
	mailbox_free(porter->mailbox);
	free(porter);
}
