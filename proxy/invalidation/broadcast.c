#include "proxy/invalidation/broadcast.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/invalidation/feed.h"

#define PATIENCE (3 * SECOND)

struct part {
	struct feed *feed;
	uint64_t failures, dropped; /* before it began */
	uint64_t added;             /* to the backlog, with the last of its news */
};

struct broadcast {
	struct part parts[CONFIG_MAX_EXPORTS];
	size_t count;
	int64_t deadline; /* 0 until all its news is added */
	char *trouble;
};

struct broadcast *
broadcast_new(void)
{
	return NEW(struct broadcast);
}

void
broadcast_free(struct broadcast *broadcast)
{
	for (size_t i = 0; i < broadcast->count; i++)
		broadcast->parts[i].feed->newsroom.refreshes--;
	free(broadcast->trouble);
	free(broadcast);
}

void
broadcast_cover(struct broadcast *broadcast, struct feed *feed)
{
	for (size_t i = 0; i < broadcast->count; i++)
		if (broadcast->parts[i].feed == feed)
			return;
	feed->newsroom.refreshes++;
	broadcast->parts[broadcast->count++] =
		(struct part){ .feed = feed,
			       .failures = feed->publisher.failures,
			       .dropped = backlog_counts(feed->newsroom.backlog).dropped };
}

/* News of a tree has a node check all that it cannot place, which for a file would be a waste. */
void
broadcast_add(struct feed *feed, const struct handle *object, ftype3 type)
{
	struct news news = { .kind = type == NF3DIR ? NEWS_TREE : NEWS_CHANGED, .object = *object };

	backlog_add(feed->newsroom.backlog, &news);
}

static bool
fail(struct broadcast *broadcast, const char *cause, const char **trouble)
{
	if (asprintf(&broadcast->trouble,
		     "this host is refreshed, but the others could not be told: %s",
		     ESCAPED(cause)) < 0)
		must(NULL);
	*trouble = broadcast->trouble;
	return true;
}

bool
broadcast_ended(struct broadcast *broadcast, const char **trouble)
{
	struct part *end = broadcast->parts + broadcast->count;
	int64_t now = clock_now();
	bool published = true;

	if (broadcast->deadline == 0) {
		broadcast->deadline = now + PATIENCE;
		for (struct part *part = broadcast->parts; part < end; part++)
			part->added = backlog_counts(part->feed->newsroom.backlog).added;
	}
	for (const struct part *part = broadcast->parts; part < end; part++) {
		struct publisher *publisher = &part->feed->publisher;

		if (publisher->failures != part->failures)
			return fail(broadcast, publisher->trouble, trouble);
		if (backlog_counts(publisher->backlog).dropped != part->dropped)
			return fail(broadcast, "too much news is waiting", trouble);
		if (publisher->settled >= part->added)
			continue;
		if (now >= broadcast->deadline)
			return fail(broadcast,
				    publisher->stuck_since != 0 ? publisher->trouble
								: "the engine is slow",
				    trouble);
		publisher_advance(publisher, true);
		published = false;
	}
	*trouble = NULL;
	return published;
}
