/*
 * The state of a warm-up of data, which lasts over several requests: some that measure it, one that
 * registers it, and some that load it. task_warm.c has those commands. These functions do no I/O,
 * and one thread at a time may use a warm-up.
 */
#ifndef PROXY_TASKS_WARMUP_H
#define PROXY_TASKS_WARMUP_H

#include <sys/queue.h>

#include "proxy/tasks/catalog.h"
#include "proxy/tasks/task.h"

#define WARMUP_MAX_DATASETS 8

struct warmup {
	LIST_ENTRY(warmup) entry;
	uint32_t id, peer_uid, user;
	bool busy; /* a command is using it */
	int64_t started_at, idle_since;

	bool is_refill;     /* it is the daemon's own, and has its one dataset from the start */
	bool keeps_paths;   /* it will be pinned, so a selection's paths are needed later */
	json_t *mounts;     /* of its first request, or NULL */
	bool measures_only; /* it will have no datasets, and ends with its last "measure" */
	bool selective;     /* its paths form one dataset for each export, and not one each */
	struct dataset_spec datasets[WARMUP_MAX_DATASETS];
	size_t dataset_count;
	struct cache_usage size; /* of all its datasets, with each file counted once */
	struct space_demand demand;
	struct visited visited; /* by its measures, and later by its loads */

	uint64_t dataset_mask;  /* 0 until it is registered */
	uint64_t failed_writes; /* blocks_failed_writes() when it was registered */
	uint64_t loaded_bytes, unreadable, changing;
};

void warmup_free(struct warmup *warmup);

/* Adds a measured path. Returns false if that would exceed WARMUP_MAX_DATASETS. */
bool warmup_add(struct warmup *warmup, uint32_t export_id, const char *path,
		struct cache_usage size);

/* Returns the dataset that `path` belongs to, or NULL. */
struct dataset_spec *warmup_find(struct warmup *warmup, uint32_t export_id, const char *path);

/*
 * Adds to `needed`, for each account, the space that the warm-up needs beyond the pinned data in
 * `usage`. Datasets in `counted` are skipped. Returns the mask of the warm-up's datasets that are
 * already in the catalog.
 */
uint64_t warmup_space_needed(const struct warmup *warmup, const struct catalog *catalog,
			     const struct dataset_usage *usage, uint64_t counted,
			     struct cache_usage *needed);

#endif
