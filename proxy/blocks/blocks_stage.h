/*
 * This is the block cache's pipeline stage. It answers READs, keeps what this host writes, and
 * drops the cached data of files that it changes in other ways. It lies above the metadata stage,
 * whose cache says which version a file has and who may read it, and which learns from every call
 * that this stage sends.
 *
 * Each worker has one stage for each export, and only that worker's thread may use it. This header
 * is private to proxy/blocks.
 */
#ifndef PROXY_BLOCKS_BLOCKS_STAGE_H
#define PROXY_BLOCKS_BLOCKS_STAGE_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/label.h"
#include "proxy/core/waitq.h"
#include "proxy/lib/counter.h"

/* One stage writes these counters, and any thread may read them. */
struct blocks_counters {
	_Alignas(64) _Atomic uint64_t hits, misses, hit_bytes, miss_bytes;
	_Atomic uint64_t not_admitted_bytes, prefetched_bytes, kept_written_bytes;
	struct blocks_counters *next;
};

/* All workers' stages for one export share this record of their traffic to the NAS. */
struct blocks_nas_traffic {
	_Alignas(64) _Atomic int64_t client_read_at; /* of the last READ sent for a client */
	_Atomic uint64_t fill_bytes;                 /* of read-ahead and preloads in flight */
	_Atomic int64_t paced_until;                 /* see link_pace.h */
};

/* Throttled users are hashed into this many buckets. A collision costs only some read-ahead. */
#define THROTTLE_BUCKETS 251

/* All stages share these parts of the cache. */
struct blocks_shared {
	struct block_index *index;
	struct label_table *labels;
	struct disks *disks;
	struct readahead_table *readahead;
	struct runs_table *runs;
	struct prefetch_detector *prefetch_detector;
	struct written_files *written_files;
	struct recent_writes *recent_writes;
	_Atomic(enum config_keep_written) keep_written;
	struct inflight_table *inflight;
	_Atomic uint64_t fill_serial;
	_Atomic uint64_t admitted_bytes; /* a running total */
	uint64_t memory_limits;          /* block_memory + metadata_memory + buffers */

	/* These count the bytes in flight in the fills of throttled users. */
	_Atomic uint64_t throttled_bytes;
	_Atomic uint64_t throttled_by_user[THROTTLE_BUCKETS];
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
	const struct routing_view *routing;
	struct prefetcher prefetcher;

	struct waitq *waitq;
	struct stage *access_batcher; /* see access_batch.h */
	struct stage *writer;         /* see cached_write.h */
	struct written_fetcher *written_fetcher;
	struct disk_read_tracker *disk_reads;
	bool stopping;

	struct preload_queue prefetches, warmups; /* waiting for bandwidth or room */
	int64_t preloaded_at;                     /* when a preload last started a fill */
};

/* Creates a stage from `init`, in which the fields from `shared` to `prefetcher` are set. */
struct stage *blocks_stage_new(const struct blocks_stage *init, struct event_base *base,
			       struct mailbox *mailbox, struct stage *next);

#endif
