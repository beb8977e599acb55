#include "proxy/tasks/prefetch.h"

#include <stdlib.h>

#include "proxy/blocks/prefetch_detect.h"
#include "proxy/lib/memory.h"

#define MAX_PREFETCHES 4

struct prefetch {
	struct prefetch_list *list;
	struct task task;
	struct task_target target;
};

static void
end_prefetch(struct task *task)
{
	struct prefetch *prefetch = CONTAINER_OF(task, struct prefetch, task);

	prefetch->list->count--;
	prefetch_detect_end(task->prefetch_dir);
	free(prefetch);
}

/* The blocks stage calls this in the middle of a reply, and task_run_start() sends no call yet. */
static bool
start_prefetch(void *context, const struct export *export, const struct handle *dir,
	       const struct credential *caller, struct prefetch_dir *prefetch_dir)
{
	struct prefetch_list *list = context;
	struct prefetch *prefetch;

	if (list->count == MAX_PREFETCHES || list->front->draining)
		return false;
	prefetch = NEW(struct prefetch);
	prefetch->list = list;
	prefetch->task = (struct task){ .env = list->env,
					.kind = TASK_PREFETCH,
					.caller = *caller,
					.targets = &prefetch->target,
					.target_count = 1,
					.prefetch_dir = prefetch_dir,
					.done = end_prefetch };
	prefetch->target =
		(struct task_target){ .task = &prefetch->task,
				      .export = (size_t)(export - list->env->active->exports),
				      .state = TARGET_FOUND,
				      .handle = *dir,
				      .type = NF3DIR };
	list->count++;
	task_run_start(&list->running, list->front, &prefetch->task);
	return true;
}

struct prefetcher
prefetch_list_init(struct prefetch_list *list, struct front *front, const struct task_env *env)
{
	*list = (struct prefetch_list){ .front = front, .env = env };
	return (struct prefetcher){ start_prefetch, list };
}

void
prefetch_list_clear(struct prefetch_list *list)
{
	task_run_end_all(&list->running);
}
