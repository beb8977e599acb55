#include "proxy/daemon/pipeline.h"

#include <sys/param.h>

#include "proxy/cluster/cluster.h"
#include "proxy/invalidation/invalidation.h"
#include "proxy/lib/clock.h"
#include "proxy/router/empty_read_stage.h"
#include "proxy/router/fsinfo_stage.h"
#include "proxy/router/post_op_stage.h"
#include "proxy/router/read_attrs_stage.h"
#include "proxy/router/recheck_stage.h"
#include "proxy/router/router.h"
#include "proxy/shared_meta/shared_meta.h"
#include "proxy/writes/atime_stage.h"
#include "proxy/writes/commit_stage.h"
#include "proxy/writes/create_stage.h"
#include "proxy/writes/late_name_stage.h"
#include "proxy/writes/replay_stage.h"

void
pipeline_init(struct pipeline *pipeline, const struct config *config,
	      const struct write_state *state, struct event_base *base)
{
	struct export *export = pipeline->export;
	int64_t now = clock_now();

	pipeline->unstable = unstable_new(export, (size_t)(export->config - config->exports),
					  pipeline->budget, state);
	export->fences = fences_new(export, state->mutations, pipeline->other_fences, now);
	export->blocks = pipeline->blocks;
	pipeline->fence_checker = fence_checker_new(base, export);
	pipeline->held_calls = held_calls_new();
	pipeline->file_names = file_names_new();
	pipeline->transfer_sizes = transfer_sizes_new();
	pipeline->view = routing_view_new(
		config, export,
		pipeline->meta != NULL ? meta_find_export(pipeline->meta, export) : NULL);
	pipeline->coherence = coherence_new(export, pipeline->view, pipeline->history);
	/*
	 * Without a record of what the previous run had sent, we cannot know which node to ask, so
	 * all mutations are held for a while. An export that has no identity yet has never been
	 * sent a call.
	 */
	if (export->identified && !shm_table_was_used(state->mutations) &&
	    !journal_was_clean(pipeline->journal))
		fences_hold_all(export->fences,
				now + MIN(export->config->write_fence, FENCE_CHECK_TIME));
}

bool
pipeline_has_no_fences(const struct pipeline *pipeline)
{
	return !fences_any_active(pipeline->export->fences, clock_now());
}

void
pipeline_clear(struct pipeline *pipeline)
{
	coherence_free(pipeline->coherence);
	routing_view_free(pipeline->view);
	held_calls_free(pipeline->held_calls);
	file_names_free(pipeline->file_names);
	transfer_sizes_free(pipeline->transfer_sizes);
	fence_checker_free(pipeline->fence_checker);
	fences_free(pipeline->export->fences);
	unstable_free(pipeline->unstable);
}

struct stage *
pipeline_build(struct pipeline *pipeline, struct event_base *base, struct mailbox *mailbox,
	       struct conn_pool *pool, struct prefetcher prefetcher)
{
	struct linkset *links = &pipeline->export->links;
	struct stage *router, *stage, *below;

	/* The chain is built from the NAS upward. */
	router = router_new(pipeline->export, pipeline->view, pool);
	stage = post_op_stage_new(router_link_selector(router), router);
	stage = recheck_stage_new(pipeline->coherence, router_link_selector(router), stage);
	stage = replay_stage_new(pipeline->export, pipeline->held_calls, pipeline->journal,
				 pipeline->budget, stage);
	stage = late_name_stage_new(pipeline->export->fences, stage);
	stage = commit_stage_new(pipeline->unstable, stage);
	stage = slice_stage_new(pipeline->export, router_link_selector(router),
				pipeline->concurrency, stage);
	stage = empty_read_stage_new(stage);
	stage = fsinfo_stage_new(pipeline->transfer_sizes, links, stage);
	stage = create_stage_new(stage);
	stage = atime_stage_new(pipeline->export->clock, stage);
	stage = file_names_stage_new(pipeline->file_names, stage);
	stage = invalidation_add_stage(pipeline->cluster, pipeline->export, stage);
	if (pipeline->limits != NULL)
		stage = limits_add_stage(pipeline->limits, links, base, mailbox, stage);
	if (pipeline->meta == NULL)
		return stage;
	below = stage;
	stage = shared_meta_add_stage(pipeline->cluster, pipeline->export,
				      meta_find_export(pipeline->meta, pipeline->export), base,
				      mailbox, stage);
	stage = meta_add_stage(pipeline->meta, pipeline->export, stage != below, mailbox, stage);
	stage = cluster_add_stage(pipeline->cluster, pipeline->export,
				  meta_find_export(pipeline->meta, pipeline->export), base, stage);
	stage = blocks_add_stage(pipeline->blocks, pipeline->export, base, mailbox, prefetcher,
				 pipeline->limits, pipeline->view, stage);
	return read_attrs_stage_new(stage);
}
