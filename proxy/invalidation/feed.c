#include "proxy/invalidation/feed.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

/* Longer than a change may take to show. */
#define LATE SECOND
#define UNREADABLE_MEMORY (10 * MINUTE)

struct feed *
feed_new(struct cluster *cluster, struct event_base *base, struct audience audience,
	 const struct bookmarks *bookmarks)
{
	const struct export *export = audience.export;
	const char *name = export->config->cluster_name;
	struct bookmark bookmark = bookmarks_find(bookmarks, export->id, name);
	struct feed *feed = NEW(struct feed);

	stream_init(&feed->stream, cluster, base, name);
	newsroom_init(&feed->newsroom);
	publisher_init(&feed->publisher, &feed->stream, feed->newsroom.backlog, bookmark.written);
	follower_init(&feed->follower, &feed->stream, &feed->publisher, audience, bookmark.read);
	if (bookmark.owed && !bookmarks->unclean)
		publisher_owe(&feed->publisher, "this host stopped with news unpublished");
	else if (bookmark.owed && export->identified && !export->config->read_only)
		publisher_owe(&feed->publisher, "this host did not stop cleanly");
	return feed;
}

struct bookmark
feed_free(struct feed *feed)
{
	struct bookmark bookmark = { .export = feed->follower.audience.export->id,
				     .read = feed->follower.position,
				     .written = feed->publisher.witness,
				     .owed = !publisher_is_done(&feed->publisher) };

	memcpy(bookmark.cluster_name, feed->stream.name, sizeof(bookmark.cluster_name));
	if (bookmark.owed)
		log_warning("%s: other hosts may miss some changes until this one starts again; or "
			    "run nfsplus refresh --cluster on one of them",
			    feed->stream.name);
	newsroom_clear(&feed->newsroom);
	free(feed);
	return bookmark;
}

static void
warn_of_delay(json_t *warnings, const struct feed *feed, const char *what, int64_t span,
	      const char *trouble)
{
	json_array_append_new(warnings, json_sprintf("%s: %s for %" PRId64 " s, so they show by "
						     "their ttl alone; %s",
						     feed->stream.name, what, span / SECOND,
						     ESCAPED(trouble)));
}

static const char *
state_of(const struct follower *follower, int64_t now)
{
	if (follower->heard_at != 0 && !follower->stopped && now - follower->heard_at > LATE)
		return "out_of_touch";
	return follower->current_at != 0 && now - follower->current_at <= LATE ? "following"
									       : "catching_up";
}

json_t *
feed_report(const struct feed *feed, json_t *warnings)
{
	const struct publisher *publisher = &feed->publisher;
	const struct follower *follower = &feed->follower;
	struct backlog_counts counts = backlog_counts(feed->newsroom.backlog);
	int64_t now = clock_now();
	const char *state = state_of(follower, now);
	int64_t away = strcmp(state, "out_of_touch") == 0 ? now - follower->heard_at : 0;

	if (away > 0)
		warn_of_delay(warnings, feed, "this host has not heard of other hosts' changes",
			      away, follower->trouble);
	if (publisher->stuck_since != 0 && now - publisher->stuck_since > LATE)
		warn_of_delay(warnings, feed, "other hosts have not heard of this host's changes",
			      now - publisher->stuck_since, publisher->trouble);
	if (follower->unreadable_at != 0 && now - follower->unreadable_at < UNREADABLE_MEMORY)
		json_array_append_new(warnings,
				      json_sprintf("%s: " FOLLOWER_UNREADABLE, feed->stream.name));

	/* clang-format off */
	return must(json_pack("{s:s, s:s, s:I, s:I, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
			      "cluster_name", feed->stream.name,
			      "state", state,
			      "out_of_touch_s", (json_int_t)(away / SECOND),
			      "backlog", (json_int_t)(counts.added - publisher->settled),
			      "owes_recheck", publisher->owed_at != 0,
			      "published", (json_int_t)publisher->entries,
			      "publish_failures", (json_int_t)publisher->failures,
			      "overflowed", (json_int_t)counts.dropped,
			      "received", (json_int_t)follower->entries,
			      "changes_received", (json_int_t)follower->news,
			      "unreadable", (json_int_t)follower->unreadable,
			      "gaps", (json_int_t)follower->gaps,
			      "rechecks", (json_int_t)follower->rechecks));
	/* clang-format on */
}
