#include "proxy/invalidation/inval_export.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

struct inval_export *
inval_export_new(struct cluster *cluster, struct event_base *base, struct inval_caches caches,
		 const struct inval_saved_stream *saved)
{
	struct inval_export *inval = NEW(struct inval_export);

	inval->export = caches.export;
	inval_stream_init(&inval->stream, cluster, base, caches.export->config->cluster_name);
	inval_shared_init(&inval->shared, saved->unchecked);
	lease_init(&inval->lease, cluster->run_id);
	publisher_init(&inval->publisher, &inval->stream, inval->shared.backlog, &inval->lease,
		       saved->written);
	subscriber_init(&inval->subscriber, &inval->publisher, &inval->shared, saved->read, caches);
	return inval;
}

/*
 * Returns whether this host would use what it has cached of the object without asking the NAS. With
 * no ttl, that is true only of data that this host has written.
 */
static bool
is_trusted(const struct inval_export *inval, const struct lease_observation *observation)
{
	nfs_fh3 object = handle_view(&observation->object);
	struct file_view view;

	metacache_view(inval->subscriber.caches.meta_export, &object, NULL, meta_now(), &view);
	return observation->kind == INVAL_DATA || (view.known ? !view.no_ttl : view.cacheable);
}

/* Returns whether the object had to be invalidated. */
static bool
expire_observation(struct inval_export *inval, const struct lease_observation *observation)
{
	if (observation->kind == INVAL_ALL) {
		subscriber_recheck(&inval->subscriber);
		return false;
	}
	if (lease_excludes_others(&inval->lease, &observation->object, observation->sent_at) ||
	    !is_trusted(inval, observation))
		return false;
	inval_apply(
		&inval->subscriber.caches,
		&(struct inval_event){ .kind = observation->kind, .object = observation->object });
	return true;
}

/* Invalidates what this host has cached under a lease, and recalls what has stopped changing. */
static void
expire_leased(struct inval_export *inval)
{
	int64_t now = clock_now();
	struct lease_observation due;

	while (lease_watch_take(inval->shared.watch, now, &due)) {
		struct inval_event recall = { .kind = INVAL_CHECK,
					      .object = due.object,
					      .is_recall = true };

		if (!expire_observation(inval, &due))
			continue;
		inval->lease_checks++;
		if (backlog_has_room(inval->shared.backlog) &&
		    lease_wants_recall(&inval->lease, due.ctimes.end, now))
			backlog_add(inval->shared.backlog, &recall);
	}
}

void
inval_export_tick(struct inval_export *inval, bool may_apply)
{
	inval->lease.enabled = inval->export->config->cluster_leases;
	if (may_apply) {
		subscriber_tick(&inval->subscriber);
		expire_leased(inval);
	}
	publisher_tick(&inval->publisher, false);
}

struct inval_saved_stream
inval_export_free(struct inval_export *inval)
{
	struct inval_saved_stream saved = { .export_id = inval->export->id,
					    .read = inval->subscriber.position,
					    .written = inval->publisher.watched,
					    .unchecked = lease_watch_unchecked(inval->shared.watch),
					    .owes_recheck = !publisher_is_done(&inval->publisher) };
	struct lease_observation due;

	while (lease_watch_take(inval->shared.watch, INT64_MAX, &due))
		expire_observation(inval, &due);
	memcpy(saved.cluster_name, inval->stream.name, sizeof(saved.cluster_name));
	lease_clear(&inval->lease);
	inval_shared_clear(&inval->shared);
	free(inval);
	return saved;
}
