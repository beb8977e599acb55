/*
 * Has a change made through one node show on all others; doc/invalidation.md describes it. All
 * these accept a NULL `cluster`, and pass over an export with no `cluster_name`. Main thread.
 */
#ifndef PROXY_INVALIDATION_INVALIDATION_H
#define PROXY_INVALIDATION_INVALIDATION_H

#include "proxy/blocks/blocks.h"
#include "proxy/cluster/cluster.h"

/* Both come before the caches' first use. The first waits on the disk. */
void invalidation_open(struct cluster *cluster, struct event_base *base, const char *state_dir,
		       struct meta *meta, struct blocks *blocks);
void invalidation_add_export(struct cluster *cluster, const struct export *export);

/* It belongs below the metadata cache, and above the stage that looks up what names lead to. */
struct stage *invalidation_add_stage(struct cluster *cluster, const struct export *export,
				     struct stage *next);

/* Before the metadata cache is saved. */
void invalidation_stop(struct cluster *cluster);

/* To be repeated once no more calls are served. Turns true after a second at the latest. */
bool invalidation_flushed(struct cluster *cluster);

/* After cluster_stop_client(), once no stage is left. Waits on the disk. */
void invalidation_close(struct cluster *cluster, const char *state_dir);

/* Adds to the status's `cluster` and `warnings`. */
void invalidation_report(const struct cluster *cluster, json_t *status);

/* Returns NULL for an export with no `cluster_name`. */
struct inval_export *invalidation_find_export(const struct cluster *cluster,
					      const struct export *export);

#endif
