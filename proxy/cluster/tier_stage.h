/*
 * The shared tier is a cache of file data that all hosts of a cluster use. Its stage answers READs
 * from the store (store.h), and stores there what it has to fetch from the NAS. The stage lies
 * below the block cache and above the metadata cache, which tells it the version of a file and who
 * may read it. Any failure of the store is a miss. cluster.md describes the behaviour.
 *
 * The stage decides which READs may use the tier, checks the caller's permission, and deletes the
 * chunks that a WRITE makes stale. It also carries out the cache loads that have a `share_mode`,
 * which are called warm-ups here.
 */
#ifndef PROXY_CLUSTER_TIER_STAGE_H
#define PROXY_CLUSTER_TIER_STAGE_H

#include <stdatomic.h>

#include "proxy/cluster/tier_chunk.h"
#include "proxy/cluster/tier_window.h"
#include "proxy/core/cache_load.h"
#include "proxy/export/export.h"

#define TIER_WRITE_SEQ_COUNT 1024

/*
 * The state that all workers and exports share. Any thread may use it. A reload changes the
 * settings while the workers are paused.
 */
struct tier {
	const struct cluster_secret *secret;
	uint64_t run_id;
	int64_t keep, timeout; /* as in [cluster] */

	_Atomic uint64_t hits, misses, hit_bytes, stored_bytes, not_admitted, waits, rejected;
	atomic_uint write_seqs[TIER_WRITE_SEQ_COUNT]; /* indexed by a hash of the handle */
};

/* The state of one export on one worker. Only that worker may use it. */
struct tier_stage {
	struct stage stage;
	struct tier *tier;
	const struct export *export;
	struct meta_export *meta_export;
	struct store_client *client;
	struct event_base *base;
	struct tier_window window;
	LIST_HEAD(, tier_read) reads;

	/* The last READ reply had no attributes. Data of an unknown version cannot be stored. */
	bool nas_omits_attributes;
};

/* The store's client must be stopped before the stage is destroyed. */
struct stage *tier_stage_new(struct tier *tier, const struct export *export,
			     struct meta_export *meta_export, struct store_client *client,
			     struct event_base *base, struct stage *next);

/* The result points to `attributes` and into `handle`. */
static inline struct tier_file
tier_describe_file(const struct tier_stage *stage, nfs_fh3 handle, const fattr3 *attributes)
{
	return (struct tier_file){ stage->tier->secret, stage->export->config->cluster_name, handle,
				   attributes };
}

/*
 * The write sequence number of a file is bumped by each WRITE that leaves its version unchanged, so
 * that a fill in progress can tell that its data is stale. Files share these counters, so the
 * number may also change for another file.
 */
static inline atomic_uint *
tier_write_seq(struct tier *tier, const nfs_fh3 *handle)
{
	return &tier->write_seqs[handle_hash(handle) % TIER_WRITE_SEQ_COUNT];
}

#endif
