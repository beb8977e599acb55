#include "proxy/daemon/pipeline.h"

#include "proxy/base/random.h"
#include "proxy/router/commit.h"
#include "proxy/router/router.h"

void
pipeline_init(struct pipeline *pipeline, struct export *export, unsigned workers)
{
	pipeline->export = export;
	pipeline->workers = workers;
	pipeline->ledger = ledger_new(random_u64());
}

void
pipeline_clear(struct pipeline *pipeline)
{
	ledger_free(pipeline->ledger);
}

struct stage *
pipeline_build(struct pipeline *pipeline, struct event_base *base)
{
	const struct config_export *config = pipeline->export->config;
	struct linkset *links = &pipeline->export->links;
	struct stage *stage;

	/* From the NAS upward. */
	stage = router_new(config, links, pool_new(base, links, config, pipeline->workers));
	stage = commit_stage_new(pipeline->ledger, stage);
	return stage;
}
