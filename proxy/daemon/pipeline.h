/* Which stages an export's calls pass, and what those share among workers. Main thread. */
#ifndef PROXY_DAEMON_PIPELINE_H
#define PROXY_DAEMON_PIPELINE_H

#include <event2/event.h>

#include "proxy/blocks/blocks.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/fence/fence_checker.h"
#include "proxy/limits/limits.h"
#include "proxy/meta/meta.h"
#include "proxy/router/coherence.h"
#include "proxy/router/slice_stage.h"
#include "proxy/writes/file_names.h"
#include "proxy/writes/held_calls.h"
#include "proxy/writes/journal.h"
#include "proxy/writes/unstable.h"

struct pipeline {
	/* Set before pipeline_init(). */
	struct export *export;
	unsigned workers;
	struct journal *journal;
	struct history *history;
	struct mem_budget *budget;
	struct meta *meta; /* both NULL, for no caches */
	struct blocks *blocks;
	struct limits *limits;       /* or NULL */
	struct cluster *cluster;     /* or NULL */
	struct fences *other_fences; /* those of any export that is set up already; or NULL */

	struct unstable *unstable;
	struct fence_checker *fence_checker;
	struct held_calls *held_calls;
	struct file_names *file_names;
	struct routing_view *view;
	struct coherence *coherence;
	struct slice_concurrency concurrency[2];
};

/* `base` is the main thread's. */
void pipeline_init(struct pipeline *pipeline, const struct config *config,
		   const struct write_state *state, struct event_base *base);
void pipeline_clear(struct pipeline *pipeline);

/* Whether no mutation that was abandoned can still be carried out. */
bool pipeline_has_no_fences(const struct pipeline *pipeline);

/* Makes one worker's chain of stages, and returns the first. */
struct stage *pipeline_build(struct pipeline *pipeline, struct event_base *base,
			     struct prefetcher prefetcher);

#endif
