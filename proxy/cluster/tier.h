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

#include <jansson.h>
#include <stdatomic.h>

#include "proxy/cluster/tier_evictor.h"
#include "proxy/cluster/tier_window.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"

#define TIER_UNREACHABLE NFS3ERR_REMOTE

/*
 * Below TIER_FULLNESS_LONG_TTL of a node's memory limit, every chunk is stored. From there up to
 * TIER_FULLNESS_SHORT_TTL, only files that several hosts are reading at once are stored, briefly.
 */
#define TIER_FULLNESS_LONG_TTL 0.9
#define TIER_FULLNESS_SHORT_TTL 0.97

#define TIER_WRITE_SEQ_COUNT 1024

/*
 * The state that all workers and exports share. Any thread may use it. A reload changes the
 * settings while the workers are paused.
 */
struct tier {
	struct redis *redis;
	const struct cluster_secret *secret;
	uint64_t run_id;
	int64_t keep, timeout; /* as in [cluster] */

	_Atomic uint64_t hits, misses, hit_bytes, stored_bytes, not_admitted, waits, rejected;
	atomic_uint write_seqs[TIER_WRITE_SEQ_COUNT]; /* indexed by a hash of the handle */
};

/* The state of one export on one worker. Only that worker may use it. */
struct tier_ctx {
	struct tier *tier;
	const struct export *export;
	struct meta_export *meta_export;
	struct redis_client *client;
	struct event_base *base;
	struct stage *next;
	struct tier_evictor evictor;
	struct tier_window window;
	LIST_HEAD(, tier_read) reads;

	/* The last READ reply had no attributes. Data of an unknown version cannot be stored. */
	bool nas_omits_attributes;
};

/* The result points to `attributes` and into `handle`. */
struct tier_file tier_describe_file(const struct tier_ctx *ctx, nfs_fh3 handle,
				    const fattr3 *attributes);

/*
 * The write sequence number of a file is bumped by each WRITE that leaves its version unchanged, so
 * that a fill in progress can tell that its data is stale. Files share these counters, so the
 * number may also change for another file.
 */
unsigned tier_write_seq(const struct tier *tier, const nfs_fh3 *handle);
void tier_bump_write_seq(struct tier *tier, const nfs_fh3 *handle);

/* Returns the tier's stats as a JSON object. */
json_t *tier_report(const struct tier *tier);

#endif
