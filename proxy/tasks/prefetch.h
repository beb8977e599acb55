/*
 * Prefetches the files of a directory when the block cache detects that the whole directory is
 * being read. The calls carry the reader's credential. Each worker has its own prefetch_list, which
 * only its thread may use.
 */
#ifndef PROXY_TASKS_PREFETCH_H
#define PROXY_TASKS_PREFETCH_H

#include "proxy/tasks/task_run.h"

struct prefetch_list {
	struct front *front;
	const struct task_env *env;
	struct task_run_list running;
	unsigned count;
};

/* Returns the prefetcher to give to the worker's stages. */
struct prefetcher prefetch_list_init(struct prefetch_list *list, struct front *front,
				     const struct task_env *env);

/* Ends the remaining prefetches. Call it after front_clear(), while the event base still exists. */
void prefetch_list_clear(struct prefetch_list *list);

#endif
