#include "proxy/shared_meta/shared_meta.h"

#include <stdlib.h>

#include "proxy/core/meta_clock.h"
#include "proxy/invalidation/invalidation.h"
#include "proxy/lib/memory.h"
#include "proxy/shared_meta/shared_stage.h"

/* Status warns for this long after a record that was dated in the future. */
#define CLOCK_WARNING_TIME (10 * MINUTE)

void
shared_meta_open(struct cluster *cluster)
{
	struct shared_meta *shared;

	if (cluster == NULL)
		return;
	shared = cluster->shared_meta = NEW(struct shared_meta);
	shared->cluster = cluster;
	shared->inflight = inflight_new();
	own_answers_init(&shared->own_answers);
}

void
shared_meta_close(struct cluster *cluster)
{
	if (cluster == NULL)
		return;
	own_answers_clear(&cluster->shared_meta->own_answers);
	inflight_free(cluster->shared_meta->inflight);
	free(cluster->shared_meta);
	cluster->shared_meta = NULL;
}

struct stage *
shared_meta_add_stage(struct cluster *cluster, const struct export *export,
		      struct meta_export *meta_export, struct event_base *base,
		      struct mailbox *mailbox, struct stage *next)
{
	if (cluster == NULL || export->config->cluster_name == NULL || meta_export == NULL)
		return next;
	return shared_stage_new(
		(struct shared_stage_params){ .shared = cluster->shared_meta,
					      .export = export,
					      .meta_export = meta_export,
					      .history = invalidation_find_history(cluster, export),
					      .store = cluster_store_client(cluster, base),
					      .base = base },
		mailbox, next);
}

void
shared_meta_refresh(struct stage *stages, const nfs_fh3 *top, uint64_t parent_key, const char *path)
{
	struct shared_stage *stage = shared_stage_find(stages);

	if (stage != NULL)
		shared_stage_refresh(stage, top, parent_key, path);
}

void
shared_meta_report(const struct cluster *cluster, json_t *status)
{
	const struct shared_meta *shared = cluster != NULL ? cluster->shared_meta : NULL;

	if (shared == NULL)
		return;
	/* clang-format off */
	json_object_set_new(json_object_get(status, "cluster"), "metadata",
			    must(json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
					   "hits", (json_int_t)shared->hits,
					   "misses", (json_int_t)shared->misses,
					   "outdated", (json_int_t)shared->outdated,
					   "stored", (json_int_t)shared->stored,
					   "waits", (json_int_t)shared->waits,
					   "rejected", (json_int_t)shared->rejected,
					   "clock_ahead", (json_int_t)shared->clock_ahead)));
	/* clang-format on */
	if (meta_now() - shared->clocks.found_ahead_at < CLOCK_WARNING_TIME)
		json_array_append_new(
			json_object_get(status, "warnings"),
			json_string("another host's clock is ahead of this one's, so "
				    "its metadata is not used; run NTP on all hosts"));
}
