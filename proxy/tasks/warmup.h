/*
 * A warm-up of data, over the several requests that it takes: some to measure it, one to enrol it,
 * and some to load it. This is its arithmetic; warming.c has the commands. Pure.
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
	bool busy; /* with a request */
	int64_t started_at, idle_since;

	bool selective; /* its paths make one dataset in each export, and not one each */
	struct dataset_spec datasets[WARMUP_MAX_DATASETS];
	size_t dataset_count;
	struct space_demand demand;

	uint64_t dataset_mask; /* once it is enrolled */
	uint64_t spilled;      /* blocks_spill_count() at that time */
	uint64_t loaded_bytes, unreadable, changing;
};

void warmup_free(struct warmup *warmup);

/* Adds a path that was measured. Returns false if that makes too many datasets. */
bool warmup_add(struct warmup *warmup, uint32_t export_id, const char *path,
		struct cache_usage size);

/* The dataset that a path belongs to, or NULL. */
struct dataset_spec *warmup_find(struct warmup *warmup, uint32_t export_id, const char *path);

/*
 * Adds to `wanted`, by account, the room that it needs beside what the census found pinned. The
 * datasets in `counted` are left out. Returns those of its own that the catalog knows.
 */
uint64_t warmup_space_needed(const struct warmup *warmup, const struct catalog *catalog,
			     const struct dataset_usage *usage, uint64_t counted,
			     struct cache_usage *needed);

#endif
