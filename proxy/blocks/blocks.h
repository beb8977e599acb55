/*
 * This is the interface of the block cache, which keeps file data in memory and on cache disks. The
 * daemon has one, for all exports and workers. Each function says which thread may call it.
 * blocks.md describes the behaviour.
 *
 * The rest of this directory is private, except for block_types.h and prefetch_detect.h:
 * - blocks_stage is the pipeline stage. It gives a READ to cached_read, a mutation to
 *   cached_write, and the cache load of a warm-up or prefetch to preload.
 * - fetch_ahead starts the read-ahead for a READ, as readahead, runs and link_pace advise.
 * - written_fetch and recent_writes implement `keep_written = fetch`, and written_files implements
 *   `keep_written = trust`.
 * - index says what is cached and where, and read_plan looks a range up in it.
 * - block_fill fetches data, admit inserts it, and block_evict makes room by the policy in reuse.
 * - disks is the disk tier. Its parts are the files whose names begin with disk.
 *
 * Locks are taken in this order: a disk's lock or that of written_files, then one shard of the
 * index, and then either the index's lists_lock or the label table's lock. All other locks in this
 * directory are leaves.
 */
#ifndef PROXY_BLOCKS_BLOCKS_H
#define PROXY_BLOCKS_BLOCKS_H

#include <event2/event.h>

#include "proxy/blocks/block_types.h"
#include "proxy/core/cache_load.h"
#include "proxy/core/mem_budget.h"
#include "proxy/core/request.h"
#include "proxy/lib/mailbox.h"
#include "proxy/meta/meta.h"

/* A cached file is marked with one bit for each dataset that it was warmed for. */
#define BLOCKS_MAX_DATASETS 64

#define BLOCKS_REASON_SIZE 256

struct blocks;
struct limits;
struct routing_view;

struct prefetch_dir;

/*
 * The stage calls `start`, on its worker's thread, when a directory should be prefetched. If that
 * returns true, the prefetcher must call prefetch_detect_end() when it has finished.
 */
struct prefetcher {
	bool (*start)(void *context, const struct export *export, const struct handle *dir,
		      const struct credential *caller, struct prefetch_dir *prefetch_dir);
	void *context;
};

struct disk_stats {
	const char *path;
	const char *state; /* loading, up, full, read-only, stalled or failed */
	char reason[BLOCKS_REASON_SIZE];
	uint64_t bytes, read_bytes, written_bytes, errors;
};

struct blocks_stats {
	uint64_t hits, misses, hit_bytes, miss_bytes;
	uint64_t files;
	uint64_t memory_bytes, memory_limit; /* both include the index */
	uint64_t index_bytes;
	bool index_full; /* if so, the disks take no more data */
	uint64_t disk_bytes, disk_limit;
	uint64_t not_admitted_bytes, prefetched_bytes, kept_written_bytes;
};

/* `bytes` of one version of a file are cached, under the quota account `account`. */
struct cached_file_info {
	unsigned account;
	uint64_t bytes;
	bool pinned;
};

struct cache_usage {
	uint64_t files, bytes;
};

/* `datasets` has what is cached of each dataset, and `pinned` what is pinned in each account. */
struct dataset_usage {
	struct cache_usage datasets[BLOCKS_MAX_DATASETS];
	struct cache_usage pinned[BLOCKS_MAX_ACCOUNTS];
};

/* A capacity_error says why a dataset does not fit. Its sizes are bytes, overhead included. */
struct capacity_error {
	uint64_t needed, limit, pinned;
	const char *setting; /* the conf key that sets `limit` */
	const char *rule;    /* the rule whose quota is the limit, or NULL */
};

/*
 * Creates the cache, with `memory` bytes for data and the index. The disks' indexes go on loading
 * while calls are served. Logs the cause and returns NULL if another daemon uses one of the cache
 * directories. Call it on the main thread.
 */
struct blocks *blocks_open(const struct config *config, struct export *exports,
			   struct mem_budget *budget, uint64_t memory);

/* Connects the cache to the metadata cache. Call it on the main thread, before any other use. */
void blocks_attach(struct blocks *blocks, struct meta *meta);

/*
 * Gives the disks a few seconds to finish their writes, and frees the cache. Call it on the main
 * thread, after all stages have been destroyed. Returns false if a disk's thread is stuck; the
 * arguments of blocks_open() must then not be freed.
 */
bool blocks_close(struct blocks *blocks);

/*
 * Applies new settings. Call it on the main thread while the workers are paused, after
 * meta_update(), and call blocks_apply_rules() afterwards.
 */
void blocks_update(struct blocks *blocks, const struct config *config, uint64_t memory);

/*
 * Does periodic work. Call it on the main thread, a few times a second. If it returns true,
 * blocks_clean() must follow.
 */
bool blocks_tick(struct blocks *blocks, int64_t now);

/*
 * Frees the data of large files that have changed, and returns memory to the system. This can take
 * long, so do not call it on an event loop.
 */
void blocks_clean(struct blocks *blocks);

/*
 * Returns a new stage in front of `next`, or `next` itself if nothing of the export is cached.
 * `limits` may be NULL. Call it on the main thread.
 */
struct stage *blocks_add_stage(struct blocks *blocks, const struct export *export,
			       struct event_base *base, struct mailbox *mailbox,
			       struct prefetcher prefetcher, const struct limits *limits,
			       const struct routing_view *routing, struct stage *next);

/* Any thread may call the functions from here on. */

struct blocks_stats blocks_stats(struct blocks *blocks);

/* `index` is the disk's position in the setting `dirs`. */
struct disk_stats blocks_disk_stats(struct blocks *blocks, size_t index);

/*
 * Also records that the file was seen at this version, for blocks_unmark_outdated(). It reads the
 * rules without a lock, so call it only on a worker or the main thread.
 */
struct cached_file_info blocks_file_info(struct blocks *blocks, const struct export *export,
					 const nfs_fh3 *file, const fattr3 *attributes);

/*
 * Sets the masks of the datasets that are pinned and that are being warmed. Neither kind is
 * evicted. Until the first call, the disks neither shrink nor load warmed data into memory.
 */
void blocks_protect(struct blocks *blocks, uint64_t pinned, uint64_t loading);

/*
 * Returns whether `wanted`, which is indexed by quota account, fits beside usage->pinned. If not,
 * `error` says why.
 */
bool blocks_check_capacity(struct blocks *blocks, const struct cache_usage *wanted,
			   const struct dataset_usage *usage, struct capacity_error *error);

/* Returns whether every disk has loaded its index or has failed. */
bool blocks_loaded(struct blocks *blocks);

/*
 * Starts a barrier. Once blocks_barrier_passed() is true for it, whatever was cached, marked or
 * dropped before it survives a kill of the daemon. While blocks_clean() has work to do, this
 * returns 0, which never passes; try again later.
 */
uint64_t blocks_barrier(struct blocks *blocks);
bool blocks_barrier_passed(struct blocks *blocks, uint64_t barrier);

/* Counts the disk writes that failed after a warm-up had been told that their data is cached. */
uint64_t blocks_failed_writes(struct blocks *blocks);

/*
 * Returns a directory's path digest. It comes from the metadata cache if that knows `dir`, which
 * may be NULL, and otherwise from `path`, which is relative to the export's root.
 */
struct path_digest blocks_locate(struct blocks *blocks, const struct export *export,
				 const nfs_fh3 *dir, const char *path);

/* Drops a file's data, unless it is in one of the datasets in the mask `spared`. */
void blocks_drop_file(struct blocks *blocks, const struct export *export, const nfs_fh3 *file,
		      uint64_t spared);

/* Drops what was kept of a file's WRITEs, and keeps no more of them. */
void blocks_drop_written(struct blocks *blocks, const struct export *export, const nfs_fh3 *file);

/* The functions from here on visit the whole index, so do not call them on an event loop. */

/* Applies the current rules, with their tiers and quotas, to what is already cached. */
void blocks_apply_rules(struct blocks *blocks);

/* Drops the files below `top`, except those of the `spared` datasets. Returns the bytes spared. */
uint64_t blocks_drop_tree(struct blocks *blocks, const struct export *export,
			  struct path_digest top, uint64_t spared);
void blocks_count_datasets(struct blocks *blocks, struct dataset_usage *usage);

/* Removes the bits in `datasets` from all files, so that other datasets can use them. */
void blocks_unmark(struct blocks *blocks, uint64_t datasets);

/*
 * Does the same for the files that blocks_file_info() has not seen at their version since `since`.
 */
void blocks_unmark_outdated(struct blocks *blocks, uint64_t datasets, int64_t since);

/* Evicts unprotected data from each account whose quota has no room for its entry in `missing`. */
void blocks_make_quota_room(struct blocks *blocks, const struct cache_usage *missing);

#endif
