#include "proxy/blocks/blocks.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/blocks_stage.h"
#include "proxy/blocks/capacity.h"
#include "proxy/blocks/disks.h"
#include "proxy/blocks/prefetch_detect.h"
#include "proxy/blocks/readahead.h"
#include "proxy/blocks/recent_writes.h"
#include "proxy/blocks/runs.h"
#include "proxy/blocks/sweep.h"
#include "proxy/blocks/written_files.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* The allocator is trimmed once this much has been freed, and the freeing has ended. */
#define TRIM_AFTER (16 << 20)

/* A lowered block_memory takes effect by this much a tick, so that no thread evicts it all. */
#define SHRINK_STEP (128 << 20)

/* A larger index is not freed at exit, because freeing its extents would only delay a restart. */
#define MAX_FILES_TO_FREE 100000

struct blocks {
	struct blocks_nas_traffic nas_traffic[CONFIG_MAX_EXPORTS];
	struct blocks_shared shared;
	const struct export *exports;
	uint64_t target_limit; /* block_memory; index->memory_limit shrinks toward it */
	struct meta *meta;
	_Atomic(struct blocks_counters *) counters; /* a list, with one entry for each stage */
	uint64_t freed, trimmed; /* index->freed at the last tick, and at the last trim */
	atomic_bool cleaning, must_trim;
};

/* This keeps a cache that is not freed reachable, so that leak checkers do not report it. */
static struct blocks *volatile leaked_at_exit;

struct blocks *
blocks_open(const struct config *config, struct export *exports, struct mem_budget *budget,
	    uint64_t memory)
{
	struct blocks *blocks = must(aligned_alloc(_Alignof(struct blocks), sizeof(*blocks)));
	struct blocks_shared *shared = &blocks->shared;
	const char *locked_dir;

	*blocks = (struct blocks){ .exports = exports, .target_limit = memory };
	shared->index = index_new(memory, budget);
	shared->labels = label_table_new(config, exports, shared->index);
	shared->readahead = readahead_new();
	shared->runs = runs_new();
	shared->prefetch_detector = prefetch_detect_new();
	shared->written_files = written_files_new(shared->index);
	shared->recent_writes = recent_writes_new();
	shared->keep_written = config->keep_written;
	shared->inflight = inflight_new();
	shared->disks = disks_open(config, shared->index, shared->labels);
	if ((locked_dir = disks_locked_elsewhere(shared->disks)) == NULL)
		return blocks;
	log_error("the cache directory %s is in use by another nfsplusd, or is in dirs under two "
		  "names; give each daemon directories of its own",
		  ESCAPED(locked_dir));
	blocks_close(blocks);
	return NULL;
}

static void
update_memory_limits(struct blocks *blocks)
{
	blocks->shared.memory_limits = blocks->target_limit + blocks->shared.index->budget->limit +
				       meta_stats(blocks->meta).limit;
}

void
blocks_attach(struct blocks *blocks, struct meta *meta)
{
	blocks->meta = meta;
	update_memory_limits(blocks);
}

void
blocks_update(struct blocks *blocks, const struct config *config, uint64_t memory)
{
	struct block_index *index = blocks->shared.index;
	uint64_t held = index->bytes + index->resident;

	blocks->target_limit = memory;
	index->memory_limit = MAX(memory, held);
	update_memory_limits(blocks);
	label_table_update(blocks->shared.labels, config);
	disks_update(blocks->shared.disks, config);
	blocks->shared.keep_written = config->keep_written;
}

void
blocks_apply_rules(struct blocks *blocks)
{
	sweep_apply_rules(blocks->shared.index, blocks->shared.labels);
}

bool
blocks_close(struct blocks *blocks)
{
	struct blocks_shared *shared = &blocks->shared;
	bool stopped;

	/* Deferred work marks segments dirty, which the disks then rewrite as they stop. */
	index_finish_deferred(shared->index);
	stopped = disks_stop(shared->disks);
	if (!stopped || shared->index->files > MAX_FILES_TO_FREE) {
		leaked_at_exit = blocks;
		return stopped;
	}
	index_free(shared->index);
	disks_free(shared->disks);
	label_table_free(shared->labels);
	readahead_free(shared->readahead);
	runs_free(shared->runs);
	prefetch_detect_free(shared->prefetch_detector);
	written_files_free(shared->written_files);
	recent_writes_free(shared->recent_writes);
	inflight_free(shared->inflight);
	for (struct blocks_counters *counters = blocks->counters, *next; counters != NULL;
	     counters = next) {
		next = counters->next;
		free(counters);
	}
	free(blocks);
	return true;
}

bool
blocks_tick(struct blocks *blocks, int64_t now)
{
	struct block_index *index = blocks->shared.index;
	uint64_t freed = index->freed, excess = index->memory_limit - blocks->target_limit;

	block_evict_expired(index, msec32_now());
	if (excess > 0) {
		index->memory_limit -= MIN(excess, SHRINK_STEP);
		block_evict_for_index(index, msec32_now());
	}
	disks_tick(blocks->shared.disks, now);
	if (freed == blocks->freed && freed - blocks->trimmed >= TRIM_AFTER) {
		blocks->trimmed = freed;
		blocks->must_trim = true;
	}
	blocks->freed = freed;
	return (blocks->must_trim || index->deferred > 0) &&
	       !atomic_exchange(&blocks->cleaning, true);
}

void
blocks_clean(struct blocks *blocks)
{
	index_finish_deferred(blocks->shared.index);
	if (atomic_exchange(&blocks->must_trim, false))
		memory_trim();
	blocks->cleaning = false;
}

struct stage *
blocks_add_stage(struct blocks *blocks, const struct export *export, struct event_base *base,
		 struct mailbox *mailbox, struct prefetcher prefetcher, const struct limits *limits,
		 const struct routing_view *routing, struct stage *next)
{
	struct blocks_stage init = { .shared = &blocks->shared,
				     .export = export,
				     .meta_export = meta_find_export(blocks->meta, export),
				     .nas_traffic = &blocks->nas_traffic[export - blocks->exports],
				     .limits = limits,
				     .routing = routing,
				     .prefetcher = prefetcher };

	if (init.meta_export == NULL)
		return next;
	init.counters =
		must(aligned_alloc(_Alignof(struct blocks_counters), sizeof(*init.counters)));
	*init.counters = (struct blocks_counters){ .next = blocks->counters };
	blocks->counters = init.counters;
	return blocks_stage_new(&init, base, mailbox, next);
}

struct blocks_stats
blocks_stats(struct blocks *blocks)
{
	const struct block_index *index = blocks->shared.index;
	const char *setting;
	struct blocks_stats stats = { .files = index->files,
				      .memory_bytes = index->bytes + index->resident,
				      .memory_limit = index->memory_limit,
				      .index_bytes = index->bytes,
				      .index_full = block_evict_index_is_full(index, msec32_now()),
				      .disk_bytes = disks_used(blocks->shared.disks),
				      .disk_limit =
					      disks_capacity(blocks->shared.disks, &setting) };

	for (const struct blocks_counters *counters = blocks->counters; counters != NULL;
	     counters = counters->next) {
		stats.hits += counters->hits;
		stats.misses += counters->misses;
		stats.hit_bytes += counters->hit_bytes;
		stats.miss_bytes += counters->miss_bytes;
		stats.not_admitted_bytes += counters->not_admitted_bytes;
		stats.prefetched_bytes += counters->prefetched_bytes;
		stats.kept_written_bytes += counters->kept_written_bytes;
	}
	return stats;
}

struct disk_stats
blocks_disk_stats(struct blocks *blocks, size_t index)
{
	return disks_stats(blocks->shared.disks, index);
}

struct cached_file_info
blocks_file_info(struct blocks *blocks, const struct export *export, const nfs_fh3 *file,
		 const fattr3 *attributes)
{
	struct meta_export *meta_export = meta_find_export(blocks->meta, export);
	struct block_index *index = blocks->shared.index;
	struct file_view view = { 0 };
	struct cached_file_info info = { 0 };
	struct locked_shard locked;

	if (meta_export != NULL)
		metacache_view(meta_export, file, NULL, meta_now(), &view);
	info.account = label_from_view(blocks->shared.labels, export, &view).account;
	locked = index_lock_file(index, label_file_key(export, file));
	if (locked.file != NULL && locked.file->version == label_file_version(attributes)) {
		locked.file->measured_at = msec32_now();
		info.bytes = index_cached_bytes(&locked);
		info.pinned = (locked.file->datasets & index->pinned) != 0;
	}
	index_unlock_file(&locked);
	return info;
}

void
blocks_protect(struct blocks *blocks, uint64_t pinned, uint64_t loading)
{
	blocks->shared.index->pinned = pinned;
	blocks->shared.index->protected = pinned | loading;
	blocks->shared.index->pins_known = true;
}

bool
blocks_check_capacity(struct blocks *blocks, const struct cache_usage *wanted,
		      const struct dataset_usage *usage, struct capacity_error *error)
{
	const char *setting;
	uint64_t capacity = disks_capacity(blocks->shared.disks, &setting);

	return capacity_check(blocks->shared.index, capacity, setting, wanted, usage->pinned,
			      error);
}

bool
blocks_loaded(struct blocks *blocks)
{
	return disks_loaded(blocks->shared.disks);
}

uint64_t
blocks_barrier(struct blocks *blocks)
{
	return blocks->shared.index->deferred > 0 ? 0 : disks_barrier(blocks->shared.disks);
}

bool
blocks_barrier_passed(struct blocks *blocks, uint64_t barrier)
{
	return barrier != 0 && disks_barrier_passed(blocks->shared.disks, barrier);
}

uint64_t
blocks_failed_writes(struct blocks *blocks)
{
	return disks_failed_writes(blocks->shared.disks);
}

struct path_digest
blocks_locate(struct blocks *blocks, const struct export *export, const nfs_fh3 *dir,
	      const char *path)
{
	struct meta_export *meta_export = meta_find_export(blocks->meta, export);
	struct path_digest digest = meta_export != NULL && dir != NULL
					    ? metacache_dir_digest(meta_export, dir)
					    : PATH_DIGEST_UNKNOWN;

	return path_digest_is_known(digest) ? digest : path_digest_of_path(path);
}

void
blocks_drop_file(struct blocks *blocks, const struct export *export, const nfs_fh3 *file,
		 uint64_t spared)
{
	uint64_t key = label_file_key(export, file);
	struct locked_shard locked;

	/* A WRITE whose reply is still on its way may have run before the reason for this. */
	written_files_forget(blocks->shared.written_files, key);
	locked = index_lock_file(blocks->shared.index, key);
	if (locked.file != NULL && (locked.file->datasets & spared) == 0)
		index_drop_file(&locked);
	index_unlock_file(&locked);
}

void
blocks_drop_written(struct blocks *blocks, const struct export *export, const nfs_fh3 *file)
{
	uint64_t key = label_file_key(export, file);
	struct locked_shard locked;

	written_files_forget(blocks->shared.written_files, key);
	locked = index_lock_file(blocks->shared.index, key);
	if (locked.file != NULL && file_is_written(locked.file))
		index_drop_file(&locked);
	index_unlock_file(&locked);
}

uint64_t
blocks_drop_tree(struct blocks *blocks, const struct export *export, struct path_digest top,
		 uint64_t spared)
{
	return sweep_drop_tree(blocks->shared.index, export->id, top, spared);
}

void
blocks_count_datasets(struct blocks *blocks, struct dataset_usage *usage)
{
	sweep_count_datasets(blocks->shared.index, usage);
}

void
blocks_unmark(struct blocks *blocks, uint64_t datasets)
{
	sweep_unmark(blocks->shared.index, datasets);
}

void
blocks_unmark_outdated(struct blocks *blocks, uint64_t datasets, int64_t since)
{
	int64_t now = clock_now() / MILLISECOND;

	sweep_unmark_outdated(blocks->shared.index, datasets, now - since / MILLISECOND + 1,
			      (msec32_t)now);
}

void
blocks_make_quota_room(struct blocks *blocks, const struct cache_usage *missing)
{
	sweep_make_quota_room(blocks->shared.index, missing);
}
