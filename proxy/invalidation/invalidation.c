#include "proxy/invalidation/invalidation.h"

#include <stdlib.h>

#include "proxy/invalidation/inval_export.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

#define TICK (100 * MILLISECOND)
#define FLUSH_TIMEOUT SECOND

struct invalidation {
	struct event_base *base;
	struct event *tick;
	struct meta *meta;
	struct blocks *blocks;
	struct inval_state saved_state; /* from the previous run */
	struct inval_export *exports[CONFIG_MAX_EXPORTS];
	size_t export_count;
	int64_t flush_deadline; /* 0 until the flush begins */
};

/*
 * While the metadata cache is being loaded or saved, one event invalidates every object that shares
 * a change counter with its target. So the subscribers run only in between.
 */
static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct invalidation *invalidation = argument;

	(void)fd, (void)what;
	for (size_t i = 0; i < invalidation->export_count; i++) {
		if (meta_loaded(invalidation->meta))
			subscriber_tick(&invalidation->exports[i]->subscriber);
		publisher_tick(&invalidation->exports[i]->publisher, false);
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
	inval_state_load(&invalidation->saved_state, state_dir);
	inval_state_save(&(struct inval_state){ .unclean = true }, state_dir);
}

void
invalidation_add_export(struct cluster *cluster, const struct export *export)
{
	struct invalidation *invalidation;

	if (cluster == NULL || export->config->cluster_name == NULL)
		return;
	invalidation = cluster->invalidation;
	invalidation->exports[invalidation->export_count++] = inval_export_new(
		cluster, invalidation->base, export, meta_find_export(invalidation->meta, export),
		invalidation->blocks, &invalidation->saved_state);
}

struct inval_export *
invalidation_find_export(const struct cluster *cluster, const struct export *export)
{
	for (size_t i = 0; cluster != NULL && i < cluster->invalidation->export_count; i++)
		if (cluster->invalidation->exports[i]->export == export)
			return cluster->invalidation->exports[i];
	return NULL;
}

struct stage *
invalidation_add_stage(struct cluster *cluster, const struct export *export, struct stage *next)
{
	struct inval_export *inval = invalidation_find_export(cluster, export);

	return inval != NULL ? inval_stage_new(&inval->shared, next) : next;
}

void
invalidation_stop(struct cluster *cluster)
{
	for (size_t i = 0; cluster != NULL && i < cluster->invalidation->export_count; i++)
		subscriber_stop(&cluster->invalidation->exports[i]->subscriber);
}

bool
invalidation_flushed(struct cluster *cluster)
{
	struct invalidation *invalidation = cluster != NULL ? cluster->invalidation : NULL;
	bool done = true;

	if (invalidation == NULL)
		return true;
	if (invalidation->flush_deadline == 0)
		invalidation->flush_deadline = clock_now() + FLUSH_TIMEOUT;
	for (size_t i = 0; i < invalidation->export_count; i++)
		done &= publisher_flush(&invalidation->exports[i]->publisher);
	return done || clock_now() >= invalidation->flush_deadline;
}

void
invalidation_close(struct cluster *cluster, const char *state_dir)
{
	struct invalidation *invalidation = cluster != NULL ? cluster->invalidation : NULL;
	struct inval_state saved_state = { .count = 0 };

	if (invalidation == NULL)
		return;
	for (size_t i = 0; i < invalidation->export_count; i++)
		saved_state.streams[saved_state.count++] =
			inval_export_free(invalidation->exports[i]);
	inval_state_save(&saved_state, state_dir);
	event_free(invalidation->tick);
	free(invalidation);
	cluster->invalidation = NULL;
}

void
invalidation_report(const struct cluster *cluster, json_t *status)
{
	json_t *list, *warnings = json_object_get(status, "warnings");

	if (cluster == NULL)
		return;
	list = must(json_array());
	for (size_t i = 0; i < cluster->invalidation->export_count; i++) {
		const struct inval_export *inval = cluster->invalidation->exports[i];

		/* A retired export stays subscribed, because a later reload may bring it back. */
		if (!inval->export->config->retired)
			json_array_append_new(list, inval_export_report(inval, warnings));
	}
	json_object_set_new(json_object_get(status, "cluster"), "invalidation", list);
}
