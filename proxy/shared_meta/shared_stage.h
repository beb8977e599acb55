/*
 * The stage of shared metadata. It hands the calls that can be shared to shared_call.h, and ends
 * the generations that this host's mutations and refreshes outdate. This header is private to
 * proxy/shared_meta. Only the stage's worker may call these functions.
 */
#ifndef PROXY_SHARED_META_SHARED_STAGE_H
#define PROXY_SHARED_META_SHARED_STAGE_H

#include "proxy/cluster/cluster.h"
#include "proxy/core/waitq.h"
#include "proxy/shared_meta/generations.h"
#include "proxy/shared_meta/host_clocks.h"
#include "proxy/shared_meta/own_answers.h"

#define SHARED_REFRESH_SLOTS 16384

/* The state that all workers and exports share. Any thread may use it. */
struct shared_meta {
	const struct cluster *cluster;
	struct inflight_table *inflight;
	struct own_answers own_answers;
	struct host_clocks clocks;

	/*
	 * When a refresh on this host last ended a generation, by its id. This keeps out older
	 * records even if the tier was not told. A collision costs only misses.
	 */
	_Atomic int64_t refreshed_at[SHARED_REFRESH_SLOTS];

	_Atomic uint64_t hits, misses, outdated, stored, waits, rejected, clock_ahead;
};

struct shared_stage_params {
	struct shared_meta *shared;
	const struct export *export;
	struct meta_export *meta_export;
	struct change_history *history; /* NULL without invalidations */
	struct store_client *store;
	struct event_base *base;
};

struct shared_stage {
	struct stage stage;
	struct shared_stage_params params;
	struct generations *generations;
	struct waitq *waitq;
	LIST_HEAD(, shared_call) waiting; /* the calls that wait for another host */
};

/* The store's client must be stopped before the stage is destroyed. */
struct stage *shared_stage_new(struct shared_stage_params params, struct mailbox *mailbox,
			       struct stage *next);

/* Returns NULL if the chain has no such stage. */
struct shared_stage *shared_stage_find(struct stage *stages);

/* See shared_meta_refresh(). */
void shared_stage_refresh(struct shared_stage *stage, const nfs_fh3 *top, uint64_t parent_key,
			  const char *path);

/* Returns the export's path on the NAS, with a slash before each name. */
static inline const char *
shared_stage_root(const struct shared_stage *stage)
{
	const char *path = stage->params.export->config->path;

	return path[1] != '\0' ? path : "";
}

#endif
