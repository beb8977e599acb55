/*
 * The shared block tier: a stage that answers READs from the engine, and stores there what it has
 * had to ask the NAS for. It lies between the block cache and the metadata cache, which says what
 * version a file has and who may read it. doc/cluster.md describes it.
 *
 * A READ with `sharing` set lies within one block and gets no data. It ends with NFS3_OK, and
 * `kept` says whether the tier has it; with NFS3ERR_JUKEBOX, if the file has changed too lately;
 * with TIER_UNREACHABLE; or with the NAS's error.
 */
#ifndef PROXY_CLUSTER_TIER_H
#define PROXY_CLUSTER_TIER_H

#include "proxy/cluster/cluster.h"

#define TIER_UNREACHABLE NFS3ERR_REMOTE

#define TIER_WRITE_SEQ_COUNT 1024

/* What all its stages share. Any thread. */
struct tier {
	const struct cluster *cluster;
	_Atomic uint64_t hits, misses, hit_bytes, stored_bytes, not_admitted, waits, rejected;
	atomic_uint write_seqs[TIER_WRITE_SEQ_COUNT]; /* see tier_write_seq() */
};

/* A cluster_reporter, for a tier. */
json_t *tier_report(void *context);

/* The client's commands must have ended before the stage is destroyed. */
struct stage *tier_stage_new(struct tier *tier, const struct export *export,
			     struct meta_export *meta_export, struct redis_client *client,
			     struct event_base *base, struct stage *next);

#endif
