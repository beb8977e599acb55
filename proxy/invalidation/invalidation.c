#include "proxy/invalidation/invalidation.h"

#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/invalidation/feed.h"

#define TICK (100 * MILLISECOND)
#define FLUSH_LIMIT SECOND

struct invalidation {
	struct event_base *base;
	struct event *tick;
	struct meta *meta;
	struct blocks *blocks;
	struct bookmarks bookmarks; /* the last run's */
	struct feed *feeds[CONFIG_MAX_EXPORTS];
	size_t feed_count;
	int64_t flush_deadline; /* or 0 */
};

/*
 * While the cache is loaded or saved, a piece of news costs it all that share a guard with its
 * object. So the followers read only in between.
 */
static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct invalidation *invalidation = argument;

	(void)fd, (void)what;
	for (size_t i = 0; i < invalidation->feed_count; i++) {
		if (meta_loaded(invalidation->meta))
			follower_advance(&invalidation->feeds[i]->follower);
		publisher_advance(&invalidation->feeds[i]->publisher, false);
	}
}

void
invalidation_open(struct cluster *cluster, struct event_base *base, const char *state_dir,
		  struct meta *meta, struct blocks *blocks)
{
	struct timeval tick = clock_timeval(TICK);
	struct invalidation *invalidation;

	if (cluster == NULL)
		return;
	invalidation = cluster->invalidation = NEW(struct invalidation);
	invalidation->base = base;
	invalidation->meta = meta;
	invalidation->blocks = blocks;
	invalidation->tick = must(event_new(base, -1, EV_PERSIST, on_tick, invalidation));
	event_add(invalidation->tick, &tick);
	bookmarks_load(&invalidation->bookmarks, state_dir);
	bookmarks_save(&(struct bookmarks){ .unclean = true }, state_dir);
}

void
invalidation_add_export(struct cluster *cluster, const struct export *export)
{
	struct invalidation *invalidation;
	struct audience audience;

	if (cluster == NULL || export->config->cluster_name == NULL)
		return;
	invalidation = cluster->invalidation;
	audience = (struct audience){ export, meta_find_export(invalidation->meta, export),
				      invalidation->blocks };
	invalidation->feeds[invalidation->feed_count++] =
		feed_new(cluster, invalidation->base, audience, &invalidation->bookmarks);
}

struct feed *
invalidation_feed(const struct cluster *cluster, const struct export *export)
{
	for (size_t i = 0; cluster != NULL && i < cluster->invalidation->feed_count; i++)
		if (cluster->invalidation->feeds[i]->follower.audience.export == export)
			return cluster->invalidation->feeds[i];
	return NULL;
}

struct stage *
invalidation_add_stage(struct cluster *cluster, const struct export *export, struct stage *next)
{
	struct feed *feed = invalidation_feed(cluster, export);

	return feed != NULL ? news_stage_new(&feed->newsroom, next) : next;
}

void
invalidation_stop(struct cluster *cluster)
{
	for (size_t i = 0; cluster != NULL && i < cluster->invalidation->feed_count; i++)
		follower_stop(&cluster->invalidation->feeds[i]->follower);
}

bool
invalidation_flushed(struct cluster *cluster)
{
	struct invalidation *invalidation = cluster != NULL ? cluster->invalidation : NULL;
	bool done = true;

	if (invalidation == NULL)
		return true;
	if (invalidation->flush_deadline == 0)
		invalidation->flush_deadline = clock_now() + FLUSH_LIMIT;
	for (size_t i = 0; i < invalidation->feed_count; i++)
		done &= publisher_finish(&invalidation->feeds[i]->publisher);
	return done || clock_now() >= invalidation->flush_deadline;
}

void
invalidation_close(struct cluster *cluster, const char *state_dir)
{
	struct invalidation *invalidation = cluster != NULL ? cluster->invalidation : NULL;
	struct bookmarks bookmarks = { .count = 0 };

	if (invalidation == NULL)
		return;
	for (size_t i = 0; i < invalidation->feed_count; i++)
		bookmarks.items[bookmarks.count++] = feed_free(invalidation->feeds[i]);
	bookmarks_save(&bookmarks, state_dir);
	event_free(invalidation->tick);
	free(invalidation);
	cluster->invalidation = NULL;
}

void
invalidation_report(const struct cluster *cluster, json_t *status)
{
	json_t *feeds, *warnings = json_object_get(status, "warnings");

	if (cluster == NULL)
		return;
	feeds = must(json_array());
	for (size_t i = 0; i < cluster->invalidation->feed_count; i++) {
		const struct feed *feed = cluster->invalidation->feeds[i];

		/* A retired export goes on following, as a later reload may bring it back. */
		if (!feed->follower.audience.export->config->retired)
			json_array_append_new(feeds, feed_report(feed, warnings));
	}
	json_object_set_new(json_object_get(status, "cluster"), "invalidation", feeds);
}
