/*
 * Defines the stages that an export's calls pass through. A struct pipeline holds the state that
 * one export's stages share among all workers. Only the main thread may call these functions.
 */
#ifndef PROXY_DAEMON_PIPELINE_H
#define PROXY_DAEMON_PIPELINE_H

#include <event2/event.h>

#include "proxy/blocks/blocks.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/fence/fence_checker.h"
#include "proxy/lib/mailbox.h"
#include "proxy/limits/limits.h"
#include "proxy/meta/meta.h"
#include "proxy/router/coherence.h"
#include "proxy/router/slice_stage.h"
#include "proxy/router/transfer_sizes.h"
#include "proxy/writes/file_names.h"
#include "proxy/writes/held_calls.h"
#include "proxy/writes/journal.h"
#include "proxy/writes/unstable.h"

struct pipeline {
	/* The caller sets these before pipeline_init(). */
	struct export *export;
	struct journal *journal;
	struct history *history;
	struct mem_budget *budget;
	struct meta *meta; /* `meta` and `blocks` are both NULL to omit the caches */
	struct blocks *blocks;
	struct limits *limits;       /* or NULL */
	struct cluster *cluster;     /* or NULL */
	struct fences *other_fences; /* those of any export that is already set up, or NULL */

	struct unstable *unstable;
	struct fence_checker *fence_checker;
	struct held_calls *held_calls;
	struct file_names *file_names;
	struct routing_view *view;
	struct coherence *coherence;
	struct transfer_sizes *transfer_sizes;
	struct slice_concurrency concurrency[2];
};

/* `base` is the main thread's event loop. */
void pipeline_init(struct pipeline *pipeline, const struct config *config,
		   const struct write_state *state, struct event_base *base);
void pipeline_clear(struct pipeline *pipeline);

/* Returns true if the NAS can no longer execute any mutation that was abandoned. */
bool pipeline_has_no_fences(const struct pipeline *pipeline);

/* Builds a chain of stages on one worker's event loop, mailbox and pool, and returns its top. */
struct stage *pipeline_build(struct pipeline *pipeline, struct event_base *base,
			     struct mailbox *mailbox, struct conn_pool *pool,
			     struct prefetcher prefetcher);

#endif
