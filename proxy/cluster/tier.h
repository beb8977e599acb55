/*
 * The shared tier is a cache of file data in Redis that all hosts of a cluster use. Its stage
 * answers READs from Redis, and stores there what it has to fetch from the NAS. The stage lies
 * below the block cache and above the metadata cache, which tells it the version of a file and who
 * may read it. Any failure of Redis is a miss. cluster.md describes the behaviour.
 *
 * A READ whose `share_mode` is set is a warm-up. It must lie within one block, and returns no data.
 * Its status is one of these:
 * - NFS3_OK, and request->cached says whether the tier now has the range;
 * - NFS3ERR_JUKEBOX, if the file changed too recently to be stored;
 * - TIER_UNREACHABLE, if Redis did not answer or refused the data;
 * - the NAS's error.
 */
#ifndef PROXY_CLUSTER_TIER_H
#define PROXY_CLUSTER_TIER_H

#include "proxy/cluster/cluster.h"

#define TIER_UNREACHABLE NFS3ERR_REMOTE

#define TIER_WRITE_SEQ_COUNT 1024

/* The state that all workers and exports share. Any thread may use it. */
struct tier {
	const struct cluster *cluster;
	_Atomic uint64_t hits, misses, hit_bytes, stored_bytes, not_admitted, waits, rejected;
	atomic_uint write_seqs[TIER_WRITE_SEQ_COUNT]; /* indexed by hash of the handle */
};

/* Returns the tier's stats as a JSON object. */
json_t *tier_report(void *context);

/* The Redis client must be stopped before the stage is destroyed. */
struct stage *tier_stage_new(struct tier *tier, const struct export *export,
			     struct meta_export *meta_export, struct redis_client *client,
			     struct event_base *base, struct stage *next);

#endif
