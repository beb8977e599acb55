/*
 * The stage that answers READs from the block cache. It lies above the metadata stage, which says
 * what version a file has and who may read it, and which learns from all that this one sends. For
 * proxy/blocks/ only. Its worker's thread.
 */
#ifndef PROXY_BLOCKS_BLOCKS_STAGE_H
#define PROXY_BLOCKS_BLOCKS_STAGE_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/label.h"
#include "proxy/core/waitq.h"
#include "proxy/lib/counter.h"

/* Written by one stage, and read by anyone. */
struct blocks_counters {
	_Alignas(64) _Atomic uint64_t hits, misses, hit_bytes, miss_bytes, prefetched_bytes;
	struct blocks_counters *next;
};

/* An export's traffic to the NAS, over all workers. */
struct blocks_nas_traffic {
	_Alignas(64) _Atomic int64_t client_read_at; /* of the last READ that a client waits for */
	_Atomic uint64_t fill_bytes;                 /* bytes of ours in flight */
};

/* Users under a ceiling share these, which costs them only some read-ahead. */
#define THROTTLE_BUCKETS 251

/* What all stages share. */
struct blocks_shared {
	struct block_index *index;
	struct label_table *labels;
	struct disks *disks;
	struct readahead_table *readahead;
	struct prefetch_detector *prefetch_detector;
	struct inflight_table *inflight;
	_Atomic uint64_t fill_serial;
	_Atomic uint64_t admitted_bytes; /* bytes, ever */
	_Atomic uint64_t throttled_bytes,
		throttled_by_user[THROTTLE_BUCKETS]; /* bytes of such users' fills */
	uint64_t memory_limits;                      /* the sum of the daemon's */
};

TAILQ_HEAD(preload_queue, preload);

struct blocks_stage {
	struct stage stage;
	struct blocks_shared *shared;
	const struct export *export;
	struct meta_export *meta_export;
	struct blocks_nas_traffic *nas_traffic;
	struct blocks_counters *counters;
	const struct limits *limits; /* or NULL */
	struct prefetcher prefetcher;

	struct waitq *waitq;
	struct stage *access_batcher;
	struct disk_read_tracker *disk_reads;
	bool stopping;

	unsigned fill_count;
	struct event *tick_timer; /* ticks the stages while no client has them ticking */

	struct preload_queue prefetches, warmups; /* that wait for bandwidth or room */
	int64_t preloaded_at;
};

/* The caller has set the fields from `parts` to `prefetcher`. */
struct stage *blocks_stage_new(const struct blocks_stage *init, struct event_base *base,
			       struct stage *next);

#endif
