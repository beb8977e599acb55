#include "proxy/tasks/warmup.h"

#include <stdlib.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/lib/memory.h"

void
warmup_free(struct warmup *warmup)
{
	for (size_t i = 0; i < warmup->dataset_count; i++) {
		free(warmup->datasets[i].name.path);
		path_list_clear(&warmup->datasets[i].paths);
	}
	json_decref(warmup->mounts);
	visited_clear(&warmup->visited);
	free(warmup);
}

struct dataset_spec *
warmup_find(struct warmup *warmup, uint32_t export_id, const char *path)
{
	for (size_t i = 0; i < warmup->dataset_count; i++) {
		const struct dataset_name *name = &warmup->datasets[i].name;

		if (name->export_id == export_id &&
		    (warmup->selective || strcmp(name->path, path) == 0))
			return &warmup->datasets[i];
	}
	return NULL;
}

bool
warmup_add(struct warmup *warmup, uint32_t export_id, const char *path, struct cache_usage size)
{
	struct dataset_spec *dataset = warmup_find(warmup, export_id, path);

	if (dataset == NULL) {
		if (warmup->dataset_count == WARMUP_MAX_DATASETS)
			return false;
		dataset = &warmup->datasets[warmup->dataset_count++];
		dataset->name = (struct dataset_name){ export_id, must(strdup(path)), 0 };
	}
	if (!warmup->selective) {
		dataset->size = size;
		return true;
	}
	usage_add(&dataset->size, size);
	if (warmup->is_refill)
		return true;
	/* The hashes are summed, so that a shuffled list is the same dataset. */
	dataset->name.selection += selection_hash(path);
	shorten_to_common_dir(dataset->name.path, path);
	if (warmup->keeps_paths)
		path_list_add(&dataset->paths, path);
	return true;
}

static struct cache_usage
usage_sub(struct cache_usage a, struct cache_usage b)
{
	return (struct cache_usage){ a.files - MIN(a.files, b.files),
				     a.bytes - MIN(a.bytes, b.bytes) };
}

/*
 * `demand` is from the time of measuring, and a pinned dataset may have been loading since. `usage`
 * says how much of it is cached now, but not in which accounts. So each account's demand is capped
 * at the total that is still missing.
 */
uint64_t
warmup_space_needed(const struct warmup *warmup, const struct catalog *catalog,
		    const struct dataset_usage *usage, uint64_t counted, struct cache_usage *needed)
{
	uint64_t pinned = catalog_pinned(catalog), known = 0;
	struct cache_usage missing = { 0 };

	for (size_t i = 0; i < warmup->dataset_count; i++) {
		const struct dataset_spec *dataset = &warmup->datasets[i];
		uint64_t bit = catalog_find(catalog, &dataset->name);
		struct cache_usage held = { 0 };

		known |= bit;
		if ((bit & pinned) != 0)
			held = usage->datasets[__builtin_ctzll(bit)];
		if ((bit & counted) == 0)
			usage_add(&missing, usage_sub(dataset->size, held));
	}
	for (size_t i = 0; i < BLOCKS_MAX_ACCOUNTS; i++) {
		struct cache_usage demand = warmup->demand.unpinned[i];

		usage_add(&needed[i], usage_sub(demand, usage_sub(demand, missing)));
	}
	return known;
}
