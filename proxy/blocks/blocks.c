#include "proxy/blocks/blocks.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/evict.h"
#include "proxy/blocks/fit.h"
#include "proxy/blocks/guess.h"
#include "proxy/blocks/stage.h"
#include "proxy/blocks/streams.h"
#include "proxy/blocks/sweep.h"
#include "proxy/config/escape.h"
#include "proxy/disks/disks.h"

/* Once so much has been freed, as by a drop, and the freeing has ended. */
#define TRIM_AFTER (16 << 20)
#define SHRINK_STEP (128 << 20)
#define WORTH_FREEING 100000

struct blocks {
	struct traffic traffic[CONFIG_MAX_EXPORTS];
	struct block_parts parts;
	const struct export *exports;
	uint64_t memory; /* toward which a lowered limit moves */
	struct meta *meta;
	_Atomic(struct block_counters *) counters; /* one for each stage */
	uint64_t freed, trimmed; /* index->freed at the last tick, and at the last trim */
	atomic_bool cleaning, must_trim;
};

/* Kept in sight of leak checkers. */
static struct blocks *volatile left_to_exit;

struct blocks *
blocks_open(const struct config *config, struct export *exports, struct mem_budget *mem_budget,
	    uint64_t memory)
{
	struct blocks *blocks = must(aligned_alloc(_Alignof(struct blocks), sizeof(*blocks)));
	struct block_parts *parts = &blocks->parts;
	const char *taken;

	*blocks = (struct blocks){ .exports = exports, .memory = memory };
	parts->index = index_new(memory, mem_budget);
	parts->labels = labels_new(config, exports, parts->index);
	parts->streams = streams_new();
	parts->guesses = guesses_new();
	parts->flights = inflight_new();
	parts->disks = disks_open(config, parts->index, parts->labels);
	if ((taken = disks_taken(parts->disks)) == NULL)
		return blocks;
	log_error("the cache folder %s is in use by another nfsplusd, or is in dirs under two "
		  "names; give each daemon folders of its own",
		  ESCAPED(taken));
	blocks_close(blocks);
	return NULL;
}

static void
sum_limits(struct blocks *blocks)
{
	blocks->parts.memory_limits = blocks->memory + blocks->parts.index->budget->limit +
				      meta_stats(blocks->meta).limit;
}

void
blocks_attach(struct blocks *blocks, struct meta *meta)
{
	blocks->meta = meta;
	sum_limits(blocks);
}

void
blocks_update(struct blocks *blocks, const struct config *config, uint64_t memory)
{
	struct index *index = blocks->parts.index;
	uint64_t held = index->bytes + index->resident;

	blocks->memory = memory;
	index->memory_limit = MAX(memory, held);
	sum_limits(blocks);
	labels_update(blocks->parts.labels, config);
	disks_update(blocks->parts.disks, config);
}

void
blocks_conform(struct blocks *blocks)
{
	sweep_labels(blocks->parts.index, blocks->parts.labels);
}

/* In steps, so that no thread has to evict it all. */
static void
lower_limit(struct blocks *blocks)
{
	struct index *index = blocks->parts.index;
	uint64_t excess = index->memory_limit - blocks->memory;

	if (excess == 0)
		return;
	index->memory_limit -= MIN(excess, SHRINK_STEP);
	evict_for_index(index, moment_now());
}

bool
blocks_close(struct blocks *blocks)
{
	struct block_parts *parts = &blocks->parts;
	bool stopped;

	/* So that the index files are brought up to date. */
	index_finish_deferred(parts->index);
	stopped = disks_stop(parts->disks);
	/* Freeing millions of extents one by one would only put off the restart. */
	if (!stopped || parts->index->files > WORTH_FREEING) {
		left_to_exit = blocks;
		return stopped;
	}
	index_free(parts->index);
	disks_free(parts->disks);
	labels_free(parts->labels);
	streams_free(parts->streams);
	guesses_free(parts->guesses);
	inflight_free(parts->flights);
	for (struct block_counters *counters = blocks->counters, *next; counters != NULL;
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
	uint64_t freed = blocks->parts.index->freed;

	evict_old_guests(blocks->parts.index, moment_now());
	lower_limit(blocks);
	disks_tick(blocks->parts.disks, now);
	if (freed == blocks->freed && freed - blocks->trimmed >= TRIM_AFTER) {
		blocks->trimmed = freed;
		blocks->must_trim = true;
	}
	blocks->freed = freed;
	return (blocks->must_trim || blocks->parts.index->deferred > 0) &&
	       !atomic_exchange(&blocks->cleaning, true);
}

void
blocks_clean(struct blocks *blocks)
{
	index_finish_deferred(blocks->parts.index);
	if (atomic_exchange(&blocks->must_trim, false))
		memory_trim();
	blocks->cleaning = false;
}

struct stage *
blocks_add_stage(struct blocks *blocks, const struct export *export, struct event_base *base,
		 struct prefetcher prefetcher, const struct limits *limits, struct stage *next)
{
	struct block_stage model = { .parts = &blocks->parts,
				     .export = export,
				     .volume = meta_find_export(blocks->meta, export),
				     .traffic = &blocks->traffic[export - blocks->exports],
				     .limits = limits,
				     .prefetcher = prefetcher };

	if (model.volume == NULL)
		return next;
	model.counters =
		must(aligned_alloc(_Alignof(struct block_counters), sizeof(*model.counters)));
	*model.counters = (struct block_counters){ .next = blocks->counters };
	blocks->counters = model.counters;
	return block_stage_new(&model, base, next);
}

struct blocks_stats
blocks_stats(struct blocks *blocks)
{
	const struct index *index = blocks->parts.index;
	const char *setting;
	struct blocks_stats stats = { .files = index->files,
				      .memory_bytes = index->bytes + index->resident,
				      .memory_limit = index->memory_limit,
				      .index_bytes = index->bytes,
				      .index_full = evict_index_is_full(index, moment_now()),
				      .disk_bytes = disks_used(blocks->parts.disks),
				      .disk_limit = disks_capacity(blocks->parts.disks, &setting) };

	for (const struct block_counters *counters = blocks->counters; counters != NULL;
	     counters = counters->next) {
		stats.hits += counters->hits;
		stats.misses += counters->misses;
		stats.hit_bytes += counters->hit_bytes;
		stats.miss_bytes += counters->miss_bytes;
		stats.prefetched_bytes += counters->prefetched_bytes;
	}
	return stats;
}

struct disk_stats
blocks_disk_stats(struct blocks *blocks, size_t index)
{
	return disks_stats(blocks->parts.disks, index);
}

struct holding
blocks_holding(struct blocks *blocks, const struct export *export, const nfs_fh3 *file,
	       const fattr3 *attributes)
{
	struct meta_export *meta_export = meta_find_export(blocks->meta, export);
	struct index *index = blocks->parts.index;
	struct file_view view = { 0 };
	struct holding holding = { 0 };
	struct stop stop;

	if (meta_export != NULL)
		metacache_view(meta_export, file, NULL, meta_now(), &view);
	holding.account = labels_of_view(blocks->parts.labels, export, &view).account;
	stop = index_enter(index, label_file(export, file));
	if (stop.file != NULL && stop.file->version == label_version(attributes)) {
		stop.file->measured_at = moment_now();
		holding.bytes = stop_kept_bytes(&stop);
		holding.pinned = (stop.file->datasets & index->pinned) != 0;
	}
	index_leave(&stop);
	return holding;
}

void
blocks_protect(struct blocks *blocks, uint64_t pinned, uint64_t loading)
{
	blocks->parts.index->pinned = pinned;
	blocks->parts.index->protected = pinned | loading;
	blocks->parts.index->knows_pins = true;
}

bool
blocks_fit(struct blocks *blocks, const struct amount *wanted, const struct census *census,
	   struct misfit *misfit)
{
	const char *setting;
	uint64_t capacity = disks_capacity(blocks->parts.disks, &setting);

	return fit_judge(blocks->parts.index, capacity, setting, wanted, census->pinned, misfit);
}

bool
blocks_loaded(struct blocks *blocks)
{
	return disks_loaded(blocks->parts.disks);
}

uint64_t
blocks_barrier(struct blocks *blocks)
{
	return blocks->parts.index->deferred > 0 ? 0 : disks_barrier(blocks->parts.disks);
}

bool
blocks_passed(struct blocks *blocks, uint64_t barrier)
{
	return barrier != 0 && disks_passed(blocks->parts.disks, barrier);
}

uint64_t
blocks_spilled(struct blocks *blocks)
{
	return disks_spilled(blocks->parts.disks);
}

struct path_digest
blocks_locate(struct blocks *blocks, const struct export *export, const nfs_fh3 *directory,
	      const char *path)
{
	struct meta_export *meta_export = meta_find_export(blocks->meta, export);
	struct path_digest path_digest = meta_export != NULL && directory != NULL
						 ? metacache_dir_digest(meta_export, directory)
						 : PATH_DIGEST_UNKNOWN;

	return path_digest_is_known(path_digest) ? path_digest : path_digest_of_path(path);
}

void
blocks_drop_file(struct blocks *blocks, const struct export *export, const nfs_fh3 *file,
		 uint64_t spared)
{
	struct stop stop = index_enter(blocks->parts.index, label_file(export, file));

	if (stop.file != NULL && (stop.file->datasets & spared) == 0)
		stop_empty(&stop);
	index_leave(&stop);
}

uint64_t
blocks_drop_tree(struct blocks *blocks, const struct export *export, struct path_digest top,
		 uint64_t spared)
{
	return sweep_tree(blocks->parts.index, export->id, top, spared);
}

void
blocks_census(struct blocks *blocks, struct census *census)
{
	sweep_census(blocks->parts.index, census);
}

void
blocks_unmark(struct blocks *blocks, uint64_t datasets)
{
	sweep_marks(blocks->parts.index, datasets);
}

void
blocks_unmark_outdated(struct blocks *blocks, uint64_t datasets, int64_t since)
{
	int64_t now = clock_now() / MILLISECOND;

	sweep_old_marks(blocks->parts.index, datasets, now - since / MILLISECOND + 1, (moment)now);
}

void
blocks_make_way(struct blocks *blocks, const struct amount *missing)
{
	sweep_quotas(blocks->parts.index, missing);
}
