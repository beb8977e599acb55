#include "proxy/invalidation/invalidation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/invalidation/inval_export.h"
#include "proxy/invalidation/inval_state.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

#define FLUSH_TIMEOUT SECOND

/* A change should reach the other hosts within this time. The status warns of a longer delay. */
#define MAX_LAG SECOND
#define UNREADABLE_WARNING_TTL (10 * MINUTE)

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

static bool
is_open(const struct cluster *cluster)
{
	return cluster != NULL && cluster->invalidation != NULL;
}

/*
 * While the metadata cache is being loaded or saved, one event invalidates every object that shares
 * a change counter with its target. So the subscribers run only in between.
 */
static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct invalidation *invalidation = argument;

	(void)fd, (void)what;
	for (size_t i = 0; i < invalidation->export_count; i++)
		inval_export_tick(invalidation->exports[i], meta_loaded(invalidation->meta));
}

void
invalidation_open(struct cluster *cluster, struct event_base *base, const char *state_dir,
		  struct meta *meta, struct blocks *blocks)
{
	struct timeval tick = clock_timeval(INVAL_TICK);
	struct invalidation *invalidation;

	if (cluster == NULL || cluster->redis == NULL)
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

/* If the last run may have left events unpublished, this asks all hosts for a full recheck. */
void
invalidation_add_export(struct cluster *cluster, const struct export *export)
{
	const char *name = export->config->cluster_name;
	struct invalidation *invalidation;
	struct inval_saved_stream saved;
	struct inval_export *inval;

	if (!is_open(cluster) || name == NULL)
		return;
	invalidation = cluster->invalidation;
	saved = inval_state_find(&invalidation->saved_state, export->id, name);
	inval = inval_export_new(
		cluster, invalidation->base,
		(struct inval_caches){ export, meta_find_export(invalidation->meta, export),
				       invalidation->blocks },
		&saved);
	invalidation->exports[invalidation->export_count++] = inval;
	if (saved.owes_recheck && !invalidation->saved_state.unclean)
		publisher_need_recheck(&inval->publisher,
				       "this host stopped with invalidations unpublished");
	else if (saved.owes_recheck && export->identified && !export->config->read_only)
		publisher_need_recheck(&inval->publisher, "this host did not stop cleanly");
}

struct inval_export *
invalidation_find_export(const struct cluster *cluster, const struct export *export)
{
	for (size_t i = 0; is_open(cluster) && i < cluster->invalidation->export_count; i++)
		if (cluster->invalidation->exports[i]->export == export)
			return cluster->invalidation->exports[i];
	return NULL;
}

struct change_history *
invalidation_find_history(const struct cluster *cluster, const struct export *export)
{
	struct inval_export *inval = invalidation_find_export(cluster, export);

	return inval != NULL ? inval->shared.history : NULL;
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
	for (size_t i = 0; is_open(cluster) && i < cluster->invalidation->export_count; i++)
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

static struct inval_saved_stream
free_export(struct inval_export *inval)
{
	struct inval_saved_stream saved = inval_export_free(inval);

	if (saved.owes_recheck)
		log_warning("cluster_name %s: other hosts may miss some changes until this one "
			    "starts again; or run nfsplus refresh --cluster on one of them",
			    saved.cluster_name);
	return saved;
}

void
invalidation_close(struct cluster *cluster, const char *state_dir)
{
	struct invalidation *invalidation = cluster != NULL ? cluster->invalidation : NULL;
	struct inval_state saved_state = { .count = 0 };

	if (invalidation == NULL)
		return;
	for (size_t i = 0; i < invalidation->export_count; i++)
		saved_state.streams[saved_state.count++] = free_export(invalidation->exports[i]);
	inval_state_save(&saved_state, state_dir);
	event_free(invalidation->tick);
	free(invalidation);
	cluster->invalidation = NULL;
}

static void
warn_of_delay(json_t *warnings, const struct inval_export *inval, const char *what, int64_t delay,
	      const char *errmsg)
{
	json_array_append_new(
		warnings,
		json_sprintf("cluster_name %s: %s for %" PRId64
			     " s, so invalidation is delayed and only the ttl applies; %s",
			     inval->stream.name, what, delay / SECOND, ESCAPED(errmsg)));
}

static const char *
state_name(const struct subscriber *subscriber, int64_t now)
{
	if (subscriber->progress_at != 0 && !subscriber->stopped &&
	    now - subscriber->progress_at > MAX_LAG)
		return "out_of_touch";
	return subscriber->caught_up_at != 0 && now - subscriber->caught_up_at <= MAX_LAG
		       ? "following"
		       : "catching_up";
}

/* Returns the export's item of `cluster.invalidation`, and appends to `warnings`. */
static json_t *
report_export(const struct inval_export *inval, json_t *warnings)
{
	const struct publisher *publisher = &inval->publisher;
	const struct subscriber *subscriber = &inval->subscriber;
	struct backlog_counts counts = backlog_counts(inval->shared.backlog);
	int64_t now = clock_now();
	const char *state = state_name(subscriber, now);
	int64_t out_of_touch =
		strcmp(state, "out_of_touch") == 0 ? now - subscriber->progress_at : 0;

	if (out_of_touch > 0)
		warn_of_delay(warnings, inval, "this host has not heard of other hosts' changes",
			      out_of_touch, subscriber->errmsg.text);
	if (publisher->stuck_since != 0 && now - publisher->stuck_since > MAX_LAG)
		warn_of_delay(warnings, inval, "other hosts have not heard of this host's changes",
			      now - publisher->stuck_since, publisher->errmsg.text);
	if (subscriber->unreadable_at != 0 &&
	    now - subscriber->unreadable_at < UNREADABLE_WARNING_TTL)
		json_array_append_new(
			warnings, json_sprintf("cluster_name %s: " SUBSCRIBER_UNREADABLE_MESSAGE,
					       inval->stream.name));
	if (lease_should_be_enabled(&inval->lease, now))
		json_array_append_new(
			warnings,
			json_sprintf("cluster_name %s: many hosts write, and every host reads all "
				     "their invalidations; set cluster_leases = yes once all hosts "
				     "run a release that has this key",
				     inval->stream.name));

	/* clang-format off */
	return must(json_pack("{s:s, s:s, s:I, s:I, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:b, s:I, s:I}",
			      "cluster_name", inval->stream.name,
			      "state", state,
			      "out_of_touch_s", (json_int_t)(out_of_touch / SECOND),
			      "backlog", (json_int_t)(counts.added - publisher->events_done),
			      "owes_recheck", publisher->recheck_needed_at != 0,
			      "published", (json_int_t)publisher->entries,
			      "publish_failures", (json_int_t)publisher->failures,
			      "overflowed", (json_int_t)counts.dropped,
			      "received", (json_int_t)subscriber->entries,
			      "changes_received", (json_int_t)subscriber->events,
			      "unreadable", (json_int_t)subscriber->unreadable,
			      "gaps", (json_int_t)subscriber->gaps,
			      "rechecks", (json_int_t)subscriber->rechecks,
			      "leased", lease_in_force(&inval->lease, now),
			      "withheld", (json_int_t)inval->lease.withheld,
			      "lease_checks", (json_int_t)inval->lease_checks));
	/* clang-format on */
}

void
invalidation_report(const struct cluster *cluster, json_t *status)
{
	json_t *list, *warnings = json_object_get(status, "warnings");
	size_t count = is_open(cluster) ? cluster->invalidation->export_count : 0;

	if (cluster == NULL)
		return;
	list = must(json_array());
	for (size_t i = 0; i < count; i++) {
		const struct inval_export *inval = cluster->invalidation->exports[i];

		/* A retired export stays subscribed, because a later reload may bring it back. */
		if (!inval->export->config->retired)
			json_array_append_new(list, report_export(inval, warnings));
	}
	json_object_set_new(json_object_get(status, "cluster"), "invalidation", list);
}
