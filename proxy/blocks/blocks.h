/*
 * The daemon's block cache: one for all exports, in memory and on disks. doc/blocks.md describes
 * it.
 *
 * Its stage answers READs. One whose purpose is a warm-up or a prefetch must lie within one block,
 * and gets no data. It waits for spare bandwidth, and ends in one of three ways: NFS3_OK, with
 * `kept` saying whether there was room; NFS3ERR_JUKEBOX, if the file has changed too lately to be
 * cached, so that it is worth asking again in two seconds; or the NAS's error.
 */
#ifndef PROXY_BLOCKS_BLOCKS_H
#define PROXY_BLOCKS_BLOCKS_H

#include <event2/event.h>

#include "metacache/path_digest.h"
#include "proxy/blocks/block_types.h"
#include "proxy/core/mem_budget.h"
#include "proxy/core/request.h"
#include "proxy/meta/meta.h"

/* Files are marked with a bit for each dataset that they were loaded for. */
#define BLOCKS_MAX_DATASETS 64

#define BLOCKS_REASON_SIZE 256

struct blocks;
struct limits;

/* A directory whose files are being read whole. */
struct prefetch_dir;

/* Is told, on the stage's thread, of a directory to prefetch. Returns false to pass it by. */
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
	uint64_t memory_bytes, memory_limit; /* both with the index */
	uint64_t index_bytes;
	bool index_full; /* so the disks take no more */
	uint64_t disk_bytes, disk_limit;
	uint64_t prefetched_bytes;
};

/* What is cached of one version of a file. */
struct cached_file_info {
	unsigned account;
	uint64_t bytes;
	bool pinned;
};

struct cache_usage {
	uint64_t files, bytes;
};

struct dataset_usage {
	struct cache_usage datasets[BLOCKS_MAX_DATASETS];
	struct cache_usage pinned[BLOCKS_MAX_ACCOUNTS];
};

/* Why something does not fit, in bytes of the cache. */
struct capacity_error {
	uint64_t needed, limit, pinned;
	const char *setting; /* the key that sets the limit */
	const char *rule;    /* whose quota it is, or NULL */
};

/*
 * Main thread. Begins to load the disks' indexes, which goes on while calls are served. Logs the
 * cause and returns NULL if another daemon has one of the folders. `memory` is in bytes.
 */
struct blocks *blocks_open(const struct config *config, struct export *exports,
			   struct mem_budget *budget, uint64_t memory);

/* Main thread, before any other use. */
void blocks_attach(struct blocks *blocks, struct meta *meta);

/*
 * Main thread, once no stage is left. Gives the disks a few seconds to finish their writes. Returns
 * false if one is stuck, and then still uses what the cache was opened with.
 */
bool blocks_close(struct blocks *blocks);

/* Main thread, while the workers pause, after meta_update(). blocks_apply_rules() is to follow. */
void blocks_update(struct blocks *blocks, const struct config *config, uint64_t memory);

/* Main thread, a few times a second. If it returns true, blocks_clean() must follow. */
bool blocks_tick(struct blocks *blocks, int64_t now);

/* Frees what changed files have left, and gives memory back. Not for an event loop. */
void blocks_clean(struct blocks *blocks);

/* Main thread. Puts a stage in front of `next`, unless the export is not cached at all. */
struct stage *blocks_add_stage(struct blocks *blocks, const struct export *export,
			       struct event_base *base, struct prefetcher prefetcher,
			       const struct limits *limits, struct stage *next);

/* Any thread, from here on. */

struct blocks_stats blocks_stats(struct blocks *blocks);

/* There is a disk for each of `dirs`. */
struct disk_stats blocks_disk_stats(struct blocks *blocks, size_t index);

struct cached_file_info blocks_file_info(struct blocks *blocks, const struct export *export,
					 const nfs_fh3 *file, const fattr3 *attributes);

/* Neither kind is evicted. Until this has been said once, the disks shed and recall nothing. */
void blocks_protect(struct blocks *blocks, uint64_t pinned, uint64_t loading);

/* `wanted` is by account, and is to lie beside census->pinned. */
bool blocks_check_capacity(struct blocks *blocks, const struct cache_usage *wanted,
			   const struct dataset_usage *usage, struct capacity_error *error);

/* Whether the disks' indexes have been read, as far as the disks work. */
bool blocks_loaded(struct blocks *blocks);

/*
 * Once a barrier has been passed, what was cached, marked or dropped before it outlasts a kill. It
 * is 0, which is never passed, while blocks_clean() has work to do; ask again then.
 */
uint64_t blocks_barrier(struct blocks *blocks);
bool blocks_barrier_passed(struct blocks *blocks, uint64_t barrier);

/* Grows whenever data that a warm-up was told is kept then finds no room on a disk. */
uint64_t blocks_spill_count(struct blocks *blocks);

/* A directory's place by its handle if that is known, else by its path from the export's root. */
struct path_digest blocks_locate(struct blocks *blocks, const struct export *export,
				 const nfs_fh3 *dir, const char *path);

/* Forgets a file's data, unless it is in one of the `spared` datasets. */
void blocks_drop_file(struct blocks *blocks, const struct export *export, const nfs_fh3 *file,
		      uint64_t spared);

/* These take as long as the cache is large, so not on an event loop. */

/* Brings what is cached under the present rules, with their tiers and quotas. */
void blocks_apply_rules(struct blocks *blocks);

/* Returns the bytes that were spared. */
uint64_t blocks_drop_tree(struct blocks *blocks, const struct export *export,
			  struct path_digest top, uint64_t spared);
void blocks_count_datasets(struct blocks *blocks, struct dataset_usage *usage);

/* Takes the marks off, so that the bits can stand for other datasets. */
void blocks_unmark(struct blocks *blocks, uint64_t datasets);

/* Takes them off the files that blocks_file_info() has not found as they are since that time. */
void blocks_unmark_outdated(struct blocks *blocks, uint64_t datasets, int64_t since);

/* Evicts unprotected data from accounts whose quotas have no room for `missing`, by account. */
void blocks_make_quota_room(struct blocks *blocks, const struct cache_usage *missing);

#endif
