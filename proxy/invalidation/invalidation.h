/*
 * Makes a change made through one host visible on all other hosts with the same `cluster_name`.
 * invalidation.md describes the behaviour.
 *
 * The stage (inval_stage.h) turns each mutation into events and queues them in the backlog. The
 * publisher appends them in batches to a Redis stream. On every host, the subscriber polls that
 * stream and invalidates the caches. Whenever events may have been lost, hosts fall back to a full
 * recheck, which revalidates each cached object at its next use.
 *
 * Every host reads the whole stream. A lease (lease.h) keeps it short: changes to new objects, and
 * to those that keep changing, are not published, and cost only the hosts that use those objects.
 *
 * All functions accept a NULL `cluster` or one without Redis, and ignore an export with no
 * `cluster_name`. Only the main thread may call them.
 */
#ifndef PROXY_INVALIDATION_INVALIDATION_H
#define PROXY_INVALIDATION_INVALIDATION_H

#include "proxy/cluster/cluster.h"

struct blocks;
struct change_history;
struct meta;

/* Call both before the caches are first used. invalidation_open() blocks on the disk. */
void invalidation_open(struct cluster *cluster, struct event_base *base, const char *state_dir,
		       struct meta *meta, struct blocks *blocks);
void invalidation_add_export(struct cluster *cluster, const struct export *export);

/*
 * The stage belongs below the metadata cache, and above the stage that fills in
 * request->mutation.name_handles.
 */
struct stage *invalidation_add_stage(struct cluster *cluster, const struct export *export,
				     struct stage *next);

/*
 * Stops applying events. Call this before the metadata cache is saved, so that the saved stream
 * positions match it.
 */
void invalidation_stop(struct cluster *cluster);

/*
 * Publishes the remaining events. Once no more calls are served, call this repeatedly until it
 * returns true, which takes a second at most.
 */
bool invalidation_flushed(struct cluster *cluster);

/*
 * Saves the stream positions, which blocks on the disk. Call this after cluster_stop_client(), once
 * all stages are destroyed.
 */
void invalidation_close(struct cluster *cluster, const char *state_dir);

/* Adds to the `cluster` and `warnings` members of `status`. */
void invalidation_report(const struct cluster *cluster, json_t *status);

/* Returns NULL for an export with no `cluster_name`. */
struct inval_export *invalidation_find_export(const struct cluster *cluster,
					      const struct export *export);

/*
 * Returns NULL for an export without invalidation. The history lasts until invalidation_close(),
 * and may be looked up wherever invalidation_add_stage() is called.
 */
struct change_history *invalidation_find_history(const struct cluster *cluster,
						 const struct export *export);

#endif
