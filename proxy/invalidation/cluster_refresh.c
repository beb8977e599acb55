#include "proxy/invalidation/cluster_refresh.h"

#include <stdlib.h>

#include "proxy/invalidation/inval_export.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

/* The command fails after this long, though the publisher keeps trying. */
#define PUBLISH_TIMEOUT (3 * SECOND)

struct refresh_export {
	struct inval_export *inval;
	uint64_t failures, dropped; /* the export's counts when the refresh began */
	uint64_t added;             /* the backlog's `added` after the refresh's last event */
};

struct cluster_refresh {
	struct refresh_export exports[CONFIG_MAX_EXPORTS];
	size_t count;
	int64_t deadline; /* 0 until the first poll */
	struct errmsg errmsg;
};

struct cluster_refresh *
cluster_refresh_new(void)
{
	return NEW(struct cluster_refresh);
}

void
cluster_refresh_free(struct cluster_refresh *refresh)
{
	for (size_t i = 0; i < refresh->count; i++)
		refresh->exports[i].inval->shared.refreshes--;
	free(refresh);
}

void
cluster_refresh_add_export(struct cluster_refresh *refresh, struct inval_export *inval)
{
	for (size_t i = 0; i < refresh->count; i++)
		if (refresh->exports[i].inval == inval)
			return;
	inval->shared.refreshes++;
	refresh->exports[refresh->count++] =
		(struct refresh_export){ .inval = inval,
					 .failures = inval->publisher.failures,
					 .dropped = backlog_counts(inval->shared.backlog).dropped };
}

/*
 * INVAL_TREE also makes a host revalidate every object whose parent it does not know, which would
 * be wasted on a plain file.
 */
void
cluster_refresh_add_object(struct inval_export *inval, const struct handle *object, ftype3 type)
{
	struct inval_event event = { .kind = type == NF3DIR ? INVAL_TREE : INVAL_CHANGED,
				     .object = *object };

	backlog_add(inval->shared.backlog, &event);
}

static bool
set_error(struct cluster_refresh *refresh, const char *cause, const char **errmsg)
{
	*errmsg = errmsg_set(&refresh->errmsg,
			     "this host is refreshed, but the others could not be told: %s",
			     ESCAPED(cause));
	return true;
}

bool
cluster_refresh_poll(struct cluster_refresh *refresh, const char **errmsg)
{
	struct refresh_export *end = refresh->exports + refresh->count;
	int64_t now = clock_now();
	bool published = true;

	if (refresh->deadline == 0) {
		refresh->deadline = now + PUBLISH_TIMEOUT;
		for (struct refresh_export *entry = refresh->exports; entry < end; entry++)
			entry->added = backlog_counts(entry->inval->shared.backlog).added;
	}
	for (const struct refresh_export *entry = refresh->exports; entry < end; entry++) {
		struct publisher *publisher = &entry->inval->publisher;

		if (publisher->failures != entry->failures)
			return set_error(refresh, publisher->errmsg.text, errmsg);
		if (backlog_counts(publisher->backlog).dropped != entry->dropped)
			return set_error(refresh, "the invalidation queue overflowed", errmsg);
		if (publisher->events_done >= entry->added)
			continue;
		if (now >= refresh->deadline)
			return set_error(refresh,
					 publisher->stuck_since != 0 ? publisher->errmsg.text
								     : "Redis is slow",
					 errmsg);
		publisher_tick(publisher, true);
		published = false;
	}
	*errmsg = NULL;
	return published;
}
