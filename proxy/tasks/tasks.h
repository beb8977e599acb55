/*
 * The long-running commands of the control socket: warm, refresh, drop, unpin, datasets and their
 * relatives. This is the daemon's interface to them. It limits how many may run, and cancels a
 * command when its client disconnects. Main thread only.
 */
#ifndef PROXY_TASKS_TASKS_H
#define PROXY_TASKS_TASKS_H

#include "proxy/control/control_server.h"
#include "proxy/lib/workqueue.h"
#include "proxy/tasks/task.h"

struct tasks;

/* Makes some worker call task_run_start() for `task`. */
typedef void task_assign_fn(void *context, struct task *task);

/*
 * Loads the datasets from state_dir and protects the pinned ones. `state_queue` writes the catalog,
 * and must outlive the result.
 */
struct tasks *tasks_new(struct event_base *base, const struct task_env *env,
			struct workqueue *state_queue, task_assign_fn *assign, void *context);

/* Call this after tasks_stop(), once the workers are freed and while the caches are still open. */
void tasks_free(struct tasks *tasks);

/* Returns false if `name` is not such a command. Otherwise `conn` gets a reply, now or later. */
bool tasks_serve(struct tasks *tasks, struct control_conn *conn, const char *name,
		 const json_t *request);

/* Releases the pins in exports that a reload has removed, and has the new rules checked. */
void tasks_reload(struct tasks *tasks);

/* Adds a warning for each pinned dataset that lacks data. */
void tasks_add_warnings(const struct tasks *tasks, json_t *warnings, bool with_paths);

/* Returns true if a running command has a path in the export with this index. */
bool tasks_use_export(const struct tasks *tasks, size_t export);

/* Returns true if a command or a dataset may need the mounted path `path` of that export. */
bool tasks_need_path(const struct tasks *tasks, size_t export, const char *path);

/* Runs work(argument) on the thread that sweeps the caches. */
void tasks_sweep(struct tasks *tasks, void (*work)(void *), void *argument);

/* Cancels all commands, tells their clients why, and refuses new ones. */
void tasks_stop(struct tasks *tasks);

#endif
