#include "proxy/daemon/pipeline.h"

#include "proxy/base/clock.h"
#include "proxy/base/random.h"
#include "proxy/cluster/cluster.h"
#include "proxy/invalidation/invalidation.h"
#include "proxy/router/commit.h"
#include "proxy/router/replay.h"
#include "proxy/router/router.h"

void
pipeline_init(struct pipeline *pipeline, const struct config *config, struct export *export,
	      struct journal *journal, unsigned workers, struct meta *meta, struct blocks *blocks,
	      struct limits *limits)
{
	pipeline->export = export;
	pipeline->workers = workers;
	pipeline->journal = journal;
	pipeline->meta = meta;
	pipeline->blocks = blocks;
	pipeline->limits = limits;
	pipeline->ledger = ledger_new(random_u64());
	pipeline->fences = fences_new();
	pipeline->view = view_new(config, export, meta != NULL ? meta_volume(meta, export) : NULL);
	/* An export that has no identity yet has never been sent anything. */
	if (export->identified && !journal_was_settled(journal))
		fences_raise_all(pipeline->fences, clock_now() + export->config->write_fence);
}

bool
pipeline_settled(const struct pipeline *pipeline)
{
	return !fences_standing(pipeline->fences, clock_now());
}

void
pipeline_clear(struct pipeline *pipeline)
{
	view_free(pipeline->view);
	fences_free(pipeline->fences);
	ledger_free(pipeline->ledger);
}

struct stage *
pipeline_build(struct pipeline *pipeline, struct event_base *base, struct prefetcher prefetcher)
{
	const struct config_export *config = pipeline->export->config;
	struct linkset *links = &pipeline->export->links;
	struct stage *router, *stage;

	/* From the NAS upward. */
	router = router_new(pipeline->export, pipeline->view,
			    pool_new(base, links, config, pipeline->workers));
	stage = replay_stage_new(pipeline->export, pipeline->fences, pipeline->journal, router);
	stage = commit_stage_new(pipeline->ledger, stage);
	stage = slices_stage_new(pipeline->export, router_chooser(router), pipeline->crowds, stage);
	stage = invalidation_add_stage(pipeline->cluster, pipeline->export, stage);
	if (pipeline->limits != NULL)
		stage = limits_add_stage(pipeline->limits, links, base, stage);
	if (pipeline->meta == NULL)
		return stage;
	stage = meta_add_stage(pipeline->meta, pipeline->export, base, stage);
	stage = cluster_add_stage(pipeline->cluster, pipeline->export,
				  meta_volume(pipeline->meta, pipeline->export), base, stage);
	return blocks_add_stage(pipeline->blocks, pipeline->export, base, prefetcher,
				pipeline->limits, stage);
}
