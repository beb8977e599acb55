/*
 * The tasks that visitors of the control socket have asked for: who may start one, their progress
 * and their results. A visitor that leaves cancels its task. Main thread.
 */
#ifndef PROXY_TASKS_TASKS_H
#define PROXY_TASKS_TASKS_H

#include "proxy/control/control_server.h"
#include "proxy/front/front.h"
#include "proxy/lib/workqueue.h"
#include "proxy/tasks/task.h"

struct tasks;

/* Has some worker call task_run_start(). */
typedef void task_assign_fn(void *context, struct task *task);

/* Reads the datasets from state_dir and has the pinned ones protected. `disk` must outlast it. */
struct tasks *tasks_new(struct event_base *base, struct service *service,
			struct workqueue *state_queue, task_assign_fn *assign, void *context);

/* After tasks_stop(), once the workers are freed and while the cache is still open. */
void tasks_free(struct tasks *tasks);

/* Returns false for a command that is no task. Otherwise the visitor gets its reply in time. */
bool tasks_serve(struct tasks *tasks, struct control_conn *conn, const char *name,
		 const json_t *request);

/* After a reload: releases the pins in exports that have left. */
void tasks_reload(struct tasks *tasks);

/* Whether a task has a path in the export of this index. */
bool tasks_use_export(const struct tasks *tasks, size_t export);

/* Runs work(argument) on the thread that sweeps the caches. */
void tasks_sweep(struct tasks *tasks, void (*work)(void *), void *argument);

/* Cancels all, tells their visitors why, and takes no more. */
void tasks_stop(struct tasks *tasks);

#endif
