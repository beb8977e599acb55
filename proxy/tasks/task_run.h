/*
 * Runs tasks and prefetches on a worker. It looks up each target's path, and then refreshes, drops
 * or crawls it. Its calls pass through the export's stages like a client's. Only the worker's
 * thread may call this.
 */
#ifndef PROXY_TASKS_TASK_RUN_H
#define PROXY_TASKS_TASK_RUN_H

#include "proxy/front/front.h"
#include "proxy/tasks/task.h"

/* A zeroed struct is an empty list. */
LIST_HEAD(task_run_list, task_run);

/* Calls `task->done` later. A cancelled task ends once its calls in flight are answered. */
void task_run_start(struct task_run_list *runs, struct front *front, struct task *task);

/* Ends the remaining tasks. Call it after front_clear(), while the event base still exists. */
void task_run_end_all(struct task_run_list *runs);

#endif
