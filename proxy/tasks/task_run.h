/*
 * Carries tasks out on a worker: finds their paths, and then refreshes, drops or crawls them. Its
 * calls pass the export's stages like any other. Worker's thread.
 */
#ifndef PROXY_TASKS_TASK_RUN_H
#define PROXY_TASKS_TASK_RUN_H

#include "proxy/front/front.h"
#include "proxy/tasks/task.h"

/* All zeros is an empty one. */
LIST_HEAD(task_run_list, task_run);

/* A task that is cancelled ends once the calls that it has in flight are answered. */
void task_run_start(struct task_run_list *runs, struct front *front, struct task *task);

/* Ends those that are left, after front_clear() and while the event base still exists. */
void task_run_end_all(struct task_run_list *runs);

#endif
