#include "proxy/tasks/tasks.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/task_cluster.h"
#include "proxy/tasks/task_datasets.h"
#include "proxy/tasks/task_warm.h"

#define TICK_INTERVAL SECOND

static const struct command_ops refresh_command = {
	.name = "refresh",
	.needs_nas = true,
	.kind = TASK_REFRESH,
	.steps = { step_run_task },
};

static const struct command_ops warm_command = {
	.name = "warm",
	.needs_nas = true,
	.kind = TASK_WARM,
	.steps = { step_run_task },
};

static const struct command_ops *const commands[] = {
	&refresh_command,  &refresh_cluster_command, &drop_command, &warm_command,
	&measure_command,  &enrol_command,           &load_command, &unpin_command,
	&datasets_command, &share_command,
};

bool
tasks_serve(struct tasks *tasks, struct control_conn *conn, const char *name, const json_t *request)
{
	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
		if (strcmp(commands[i]->name, name) == 0) {
			task_command_start(tasks, commands[i], conn, request);
			return true;
		}
	}
	return false;
}

static void
do_nothing(void *unused)
{
	(void)unused;
}

void
tasks_sweep(struct tasks *tasks, void (*work)(void *), void *argument)
{
	workqueue_add(tasks->sweep_queue, work, do_nothing, argument);
}

void
tasks_reload(struct tasks *tasks)
{
	dataset_pins_release_retired(&tasks->pins);
}

bool
tasks_use_export(const struct tasks *tasks, size_t export)
{
	const struct task_command *cmd;

	LIST_FOREACH(cmd, &tasks->commands, entry)
		for (size_t i = 0; i < cmd->task.target_count; i++)
			if (cmd->task.targets[i].export == export)
				return true;
	return false;
}

void
tasks_stop(struct tasks *tasks)
{
	struct task_command *cmd;

	tasks->stopped = true;
	LIST_FOREACH(cmd, &tasks->commands, entry)
		task_command_abort(cmd);
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct tasks *tasks = argument;

	(void)fd, (void)what;
	dataset_pins_expire(&tasks->pins);
	task_warm_expire(tasks, clock_now());
}

struct tasks *
tasks_new(struct event_base *base, const struct task_env *env, struct workqueue *state_queue,
	  task_assign_fn *assign, void *context)
{
	struct tasks *tasks = NEW(struct tasks);
	struct timeval tick = clock_timeval(TICK_INTERVAL);

	tasks->base = base;
	tasks->env = env;
	tasks->assign = assign;
	tasks->context = context;
	tasks->done_mailbox = mailbox_new(base);
	tasks->sweep_queue = workqueue_new(base, "sweep");
	tasks->tick = must(event_new(base, -1, EV_PERSIST, on_tick, tasks));
	event_add(tasks->tick, &tick);
	dataset_pins_open(&tasks->pins, env, state_queue);
	return tasks;
}

void
tasks_free(struct tasks *tasks)
{
	mailbox_free(tasks->done_mailbox);
	/* A sweep can take long, but it never blocks, so it is safe to wait. */
	while (!workqueue_free(tasks->sweep_queue))
		continue;
	/* The remaining commands were waiting to retry a step. */
	for (struct task_command *cmd = LIST_FIRST(&tasks->commands), *next; cmd != NULL;
	     cmd = next) {
		next = LIST_NEXT(cmd, entry);
		task_command_finish(cmd);
	}
	task_warm_expire(tasks, INT64_MAX);
	event_free(tasks->tick);
	dataset_pins_close(&tasks->pins);
	free(tasks);
}
