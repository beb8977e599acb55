#include "proxy/invalidation/inval_export.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/blocks/blocks.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

/* A change should reach the other hosts within this time. The status warns of a longer delay. */
#define MAX_LAG SECOND
#define UNREADABLE_WARNING_TTL (10 * MINUTE)

/* While events are not being applied, this TTL shows changes about as soon as the stream would. */
#define CAPPED_TTL (500 * MILLISECOND)

static void
apply_event(void *context, const struct inval_event *event)
{
	const struct inval_export *inval = context;
	nfs_fh3 object = handle_view(&event->object);
	int64_t now = meta_now();

	switch (event->kind) {
	case INVAL_CHECK:
		metacache_revalidate(inval->meta_export, &object, now);
		break;
	case INVAL_CHANGED:
		metacache_invalidate(inval->meta_export, &object, now);
		break;
	case INVAL_DATA:
		metacache_invalidate(inval->meta_export, &object, now);
		blocks_drop_file(inval->blocks, inval->export, &object, 0);
		break;
	case INVAL_MOVED:
		metacache_note_rename(inval->meta_export, &object, event->new_dir_hash, now);
		break;
	case INVAL_FILES:
		metacache_refresh_files(inval->meta_export, &object, now);
		break;
	case INVAL_TREE:
		metacache_refresh(inval->meta_export, &object, now);
		break;
	case INVAL_ALL:
		metacache_refresh_all(inval->meta_export, now);
		break;
	}
}

static void
cap_ttl(void *context, bool capped)
{
	const struct inval_export *inval = context;

	metacache_set_max_ttl(inval->meta_export, capped ? CAPPED_TTL : META_FOREVER);
}

static const struct subscriber_ops cache_ops = { apply_event, cap_ttl };

struct inval_export *
inval_export_new(struct cluster *cluster, struct event_base *base, const struct export *export,
		 struct meta_export *meta_export, struct blocks *blocks,
		 const struct inval_state *saved_state)
{
	const char *name = export->config->cluster_name;
	struct inval_saved_stream saved = inval_state_find(saved_state, export->id, name);
	struct inval_export *inval = NEW(struct inval_export);

	inval->export = export;
	inval->meta_export = meta_export;
	inval->blocks = blocks;
	inval_stream_init(&inval->stream, cluster, base, name);
	inval_shared_init(&inval->shared);
	publisher_init(&inval->publisher, &inval->stream, inval->shared.backlog, saved.written);
	subscriber_init(&inval->subscriber, &inval->stream, &inval->publisher, saved.read,
			&cache_ops, inval);
	if (saved.owes_recheck && !saved_state->unclean)
		publisher_need_recheck(&inval->publisher,
				       "this host stopped with invalidations unpublished");
	else if (saved.owes_recheck && export->identified && !export->config->read_only)
		publisher_need_recheck(&inval->publisher, "this host did not stop cleanly");
	return inval;
}

struct inval_saved_stream
inval_export_free(struct inval_export *inval)
{
	struct inval_saved_stream saved = { .export_id = inval->export->id,
					    .read = inval->subscriber.position,
					    .written = inval->publisher.watched,
					    .owes_recheck = !publisher_is_done(&inval->publisher) };

	memcpy(saved.cluster_name, inval->stream.name, sizeof(saved.cluster_name));
	if (saved.owes_recheck)
		log_warning("cluster_name %s: other hosts may miss some changes until this one "
			    "starts again; or "
			    "run nfsplus refresh --cluster on one of them",
			    inval->stream.name);
	inval_shared_clear(&inval->shared);
	free(inval);
	return saved;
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

json_t *
inval_export_report(const struct inval_export *inval, json_t *warnings)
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
			      out_of_touch, subscriber->errmsg);
	if (publisher->stuck_since != 0 && now - publisher->stuck_since > MAX_LAG)
		warn_of_delay(warnings, inval, "other hosts have not heard of this host's changes",
			      now - publisher->stuck_since, publisher->errmsg);
	if (subscriber->unreadable_at != 0 &&
	    now - subscriber->unreadable_at < UNREADABLE_WARNING_TTL)
		json_array_append_new(
			warnings, json_sprintf("cluster_name %s: " SUBSCRIBER_UNREADABLE_MESSAGE,
					       inval->stream.name));

	/* clang-format off */
	return must(json_pack("{s:s, s:s, s:I, s:I, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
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
			      "rechecks", (json_int_t)subscriber->rechecks));
	/* clang-format on */
}
