#include "proxy/tasks/tasks.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/invalidation/cluster_refresh.h"
#include "proxy/kernel/kernel_cache.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/rule_check.h"
#include "proxy/tasks/task_command.h"
#include "proxy/tasks/task_json.h"

/*
 * Commands with and without `needs_nas` are counted separately, so that a NAS that is down does not
 * block the latter.
 */
#define MAX_TASKS 16
#define RESERVED_FOR_ROOT 4
#define MAX_TASKS_PER_USER 4

#define TICK_INTERVAL SECOND
#define PROGRESS_INTERVAL (200 * MILLISECOND)
#define RETRY_INTERVAL (10 * MILLISECOND)

/*
 * A rule should be in force before the first mount, so just after a start or a reload the daemon
 * looks often for the link that lets it check the rule.
 */
#define RULE_POLL_INTERVAL (10 * MILLISECOND)
#define RULE_POLL_TIME (5 * SECOND)

/* After this long a command returns, and the kernel revalidates the rest in the background. */
#define KERNEL_WAIT (5 * SECOND)

#define STOPPING "nfsplusd is stopping; try again once it is back"

static const struct command_ops refresh_command = {
	.name = "refresh",
	.needs_nas = true,
	.kind = TASK_REFRESH,
	.steps = { step_locate, step_add_linked, step_run_task, step_check_pinned, step_tell_kernel,
		   step_wait_kernel },
};

static const struct command_ops warm_command = {
	.name = "warm",
	.needs_nas = true,
	.kind = TASK_WARM,
	.steps = { step_run_task, step_record_links },
};

static const struct command_ops *const commands[] = {
	&refresh_command,  &refresh_cluster_command, &drop_command, &warm_command,
	&measure_command,  &enrol_command,           &load_command, &unpin_command,
	&datasets_command, &share_command,
};

static void
on_progress_timer(evutil_socket_t fd, short what, void *argument)
{
	struct task_command *cmd = argument;

	(void)fd, (void)what;
	if (cmd->conn != NULL)
		control_conn_send_if_idle(cmd->conn, task_json_progress(&cmd->task));
}

static void
on_disconnect(void *argument)
{
	struct task_command *cmd = argument;

	cmd->conn = NULL;
	cmd->task.cancelled = true;
}

static void
send_result(struct task_command *cmd)
{
	if (cmd->error != NULL) {
		control_conn_error(cmd->conn, cmd->error);
		return;
	}
	if (cmd->ops->needs_nas) {
		json_t *result = task_json_result(&cmd->task);

		json_object_update(cmd->result, result);
		json_decref(result);
	}
	control_conn_reply(cmd->conn, must(json_pack("{s:O}", "result", cmd->result)));
}

/* Sends the result, if the client is still there, and frees `cmd`. No other thread may have it. */
static void
finish_command(struct task_command *cmd)
{
	if (cmd->ops->cleanup != NULL)
		cmd->ops->cleanup(cmd);
	if (cmd->conn != NULL)
		send_result(cmd);
	LIST_REMOVE(cmd, entry);
	if (cmd->done != NULL)
		cmd->done(cmd->context, cmd);
	event_free(cmd->progress_timer);
	event_free(cmd->retry_timer);
	json_decref(cmd->result);
	if (cmd->refresh != NULL)
		cluster_refresh_free(cmd->refresh);
	free(cmd->usage);
	task_json_clear(&cmd->task);
	free(cmd);
}

/* Runs steps until one has to wait, and finishes the command after the last. */
static void
run_steps(void *argument)
{
	struct task_command *cmd = argument;
	struct timeval interval = clock_timeval(RETRY_INTERVAL);
	enum step_result result = cmd->error == NULL ? STEP_DONE : STEP_END;

	while (result == STEP_DONE && *cmd->step != NULL && !cmd->tasks->stopped)
		if ((result = (*cmd->step)(cmd)) != STEP_AGAIN)
			cmd->step++;
	if (result == STEP_AGAIN && !cmd->task.cancelled)
		evtimer_add(cmd->retry_timer, &interval);
	else if (result != STEP_ASYNC)
		finish_command(cmd);
}

static void
on_retry(evutil_socket_t fd, short what, void *cmd)
{
	(void)fd, (void)what;
	run_steps(cmd);
}

static void
on_task_done(struct task *task)
{
	struct task_command *cmd = CONTAINER_OF(task, struct task_command, task);

	mailbox_post(cmd->tasks->done_mailbox, run_steps, cmd);
}

void
task_command_set_result(struct task_command *cmd, const char *key, json_t *value)
{
	json_object_set_new(cmd->result, key, must(value));
}

enum step_result
task_command_sweep(struct task_command *cmd, void (*work)(void *cmd))
{
	workqueue_add(cmd->tasks->sweep_queue, work, run_steps, cmd);
	return STEP_ASYNC;
}

enum step_result
step_run_task(struct task_command *cmd)
{
	cmd->tasks->assign(cmd->tasks->context, &cmd->task);
	return STEP_ASYNC;
}

enum step_result
step_locate(struct task_command *cmd)
{
	cmd->check_only = cmd->task.check_only;
	cmd->task.check_only = true;
	return step_run_task(cmd);
}

enum step_result
step_add_linked(struct task_command *cmd)
{
	if (cmd->check_only || cmd->task.refused || cmd->task.cancelled)
		return STEP_END;
	cmd->task.check_only = false;
	linked_trees_add_targets(&cmd->tasks->linked_trees, &cmd->task);
	return STEP_DONE;
}

enum step_result
step_record_links(struct task_command *cmd)
{
	linked_trees_record(&cmd->tasks->linked_trees, &cmd->task);
	return STEP_DONE;
}

enum step_result
step_check_pinned(struct task_command *cmd)
{
	refills_request_check(cmd->tasks->refills,
			      task_find_datasets(cmd, catalog_below, true) |
				      task_find_datasets(cmd, catalog_above, true));
	return STEP_DONE;
}

enum step_result
step_tell_kernel(struct task_command *cmd)
{
	for (size_t i = 0; i < cmd->task.target_count && !cmd->task.refused; i++) {
		const struct task_target *target = &cmd->task.targets[i];
		nfs_fh3 handle = handle_view(&target->handle);

		if (target->real_path != NULL && target->type == NF3DIR)
			kernel_cache_invalidate_tree(target_export(target)->kernel, &handle);
		else if (target->real_path != NULL)
			kernel_cache_invalidate(target_export(target)->kernel, &handle);
	}
	cmd->kernel_told_at = clock_now();
	return STEP_DONE;
}

enum step_result
step_wait_kernel(struct task_command *cmd)
{
	if (clock_now() - cmd->kernel_told_at >= KERNEL_WAIT)
		return STEP_DONE;
	for (size_t i = 0; i < cmd->task.target_count; i++)
		if (kernel_cache_is_behind(target_export(&cmd->task.targets[i])->kernel,
					   cmd->kernel_told_at))
			return STEP_AGAIN;
	return STEP_DONE;
}

enum step_result
step_wait_disks_loaded(struct task_command *cmd)
{
	return blocks_loaded(cmd->tasks->env->blocks) ? STEP_DONE : STEP_AGAIN;
}

static void
collect_usage(void *argument)
{
	const struct task_command *cmd = argument;

	blocks_count_datasets(cmd->tasks->env->blocks, cmd->usage);
}

enum step_result
step_collect_usage(struct task_command *cmd)
{
	cmd->usage = NEW(struct dataset_usage);
	return task_command_sweep(cmd, collect_usage);
}

enum step_result
step_wait_barrier(struct task_command *cmd)
{
	struct blocks *blocks = cmd->tasks->env->blocks;

	if (cmd->barrier == 0)
		cmd->barrier = blocks_barrier(blocks);
	return blocks_barrier_passed(blocks, cmd->barrier) ? STEP_DONE : STEP_AGAIN;
}

enum step_result
step_wait_saved(struct task_command *cmd)
{
	int error = 0;

	if (cmd->save_id != 0 && !state_file_save_done(cmd->tasks->pins.file, cmd->save_id, &error))
		return STEP_AGAIN;
	if (error != 0)
		task_command_set_result(cmd, "unsaved", json_string(ERROR_TEXT(error)));
	return STEP_DONE;
}

static const char *
check_task_limits(const struct tasks *tasks, uint32_t peer_uid, bool needs_nas)
{
	const struct task_command *cmd;
	unsigned all = 0, own = 0;

	if (tasks->stopped)
		return STOPPING;
	LIST_FOREACH(cmd, &tasks->commands, entry) {
		if (cmd->ops->needs_nas != needs_nas || cmd->done != NULL)
			continue;
		all++;
		own += cmd->peer_uid == peer_uid;
	}
	if (peer_uid != 0 && own >= MAX_TASKS_PER_USER)
		return "you have too many commands running, or waiting for the NAS; try again once "
		       "one has ended";
	if (all >= (peer_uid == 0 ? MAX_TASKS : MAX_TASKS - RESERVED_FOR_ROOT))
		return "too many commands are running, or waiting for the NAS; try again once one "
		       "has ended";
	return NULL;
}

static struct task_command *
new_command(struct tasks *tasks, const struct command_ops *ops)
{
	struct task_command *cmd = NEW(struct task_command);

	cmd->ops = ops;
	cmd->step = ops->steps;
	cmd->task.env = tasks->env;
	cmd->task.kind = ops->kind;
	cmd->task.done = on_task_done;
	cmd->tasks = tasks;
	return cmd;
}

static void
add_command(struct tasks *tasks, struct task_command *cmd)
{
	LIST_INSERT_HEAD(&tasks->commands, cmd, entry);
	cmd->progress_timer = must(event_new(tasks->base, -1, EV_PERSIST, on_progress_timer, cmd));
	cmd->retry_timer = must(evtimer_new(tasks->base, on_retry, cmd));
	cmd->result = must(json_object());
}

/* Returns an error message or NULL. */
static const char *
parse_request(struct task_command *cmd, const json_t *request)
{
	const struct command_ops *ops = cmd->ops;
	const char *error = task_json_parse(&cmd->task, request, cmd->tasks->env->active->config,
					    ops->needs_nas);

	return error == NULL && ops->parse != NULL ? ops->parse(cmd, request) : error;
}

/* Checks the limits and parses the request. Returns an error message or NULL. */
static const char *
admit_command(struct task_command *cmd, const json_t *request)
{
	const char *error;

	if (!control_conn_credential(cmd->conn, &cmd->task.caller))
		return "cannot read the client's credentials (SO_PEERCRED)";
	cmd->peer_uid = cmd->task.caller.uid;
	error = check_task_limits(cmd->tasks, cmd->peer_uid, cmd->ops->needs_nas);
	return error == NULL ? parse_request(cmd, request) : error;
}

/* Runs a command, or refuses it with an error reply if a limit is reached or `request` is bad. */
static void
start_command(struct tasks *tasks, const struct command_ops *ops, struct control_conn *conn,
	      const json_t *request)
{
	struct timeval interval = clock_timeval(PROGRESS_INTERVAL);
	struct task_command *cmd = new_command(tasks, ops);
	const char *error;

	cmd->conn = conn;
	if ((error = admit_command(cmd, request)) != NULL) {
		control_conn_error(conn, error);
		task_json_clear(&cmd->task);
		free(cmd);
		return;
	}
	add_command(tasks, cmd);
	event_add(cmd->progress_timer, &interval);
	control_conn_defer(conn, on_disconnect, cmd);
	run_steps(cmd);
}

struct task_command *
task_command_submit(struct tasks *tasks, const struct command_ops *ops, json_t *request,
		    const struct credential *caller, uint32_t peer_uid, command_done_fn *done,
		    void *context)
{
	struct task_command *cmd = new_command(tasks, ops);

	cmd->task.caller = *caller;
	cmd->peer_uid = peer_uid;
	cmd->done = done;
	cmd->context = context;
	cmd->error = parse_request(cmd, request);
	json_decref(request);
	add_command(tasks, cmd);
	evtimer_add(cmd->retry_timer, &(struct timeval){ 0 });
	return cmd;
}

bool
tasks_serve(struct tasks *tasks, struct control_conn *conn, const char *name, const json_t *request)
{
	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
		if (strcmp(commands[i]->name, name) == 0) {
			start_command(tasks, commands[i], conn, request);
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

static void
on_rule_timer(evutil_socket_t fd, short what, void *argument)
{
	struct tasks *tasks = argument;
	int64_t now = clock_now();
	bool urgent = rule_check_tick(tasks, now) && now - tasks->configured_at < RULE_POLL_TIME;
	struct timeval delay = clock_timeval(urgent ? RULE_POLL_INTERVAL : TICK_INTERVAL);

	(void)fd, (void)what;
	evtimer_add(tasks->rule_timer, &delay);
}

static void
check_rules_soon(struct tasks *tasks)
{
	tasks->configured_at = clock_now();
	evtimer_add(tasks->rule_timer, &(struct timeval){ 0 });
}

void
tasks_reload(struct tasks *tasks)
{
	dataset_pins_release_retired(&tasks->pins);
	refills_stop_unpinned(tasks->refills, UINT64_MAX);
	refills_retry(tasks->refills);
	check_rules_soon(tasks);
}

void
tasks_add_warnings(const struct tasks *tasks, json_t *warnings, bool with_paths)
{
	refills_add_warnings(tasks->refills, warnings, with_paths);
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

bool
tasks_need_path(const struct tasks *tasks, size_t export, const char *path)
{
	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++) {
		const struct dataset_name *name = &tasks->pins.catalog.datasets[slot].name;

		if (name->path != NULL &&
		    name->export_id == tasks->env->active->exports[export].id &&
		    path_below(name->path, path) != NULL)
			return true;
	}
	return tasks_use_export(tasks, export);
}

void
tasks_stop(struct tasks *tasks)
{
	struct task_command *cmd;

	tasks->stopped = true;
	LIST_FOREACH(cmd, &tasks->commands, entry) {
		if (cmd->conn != NULL)
			control_conn_error(cmd->conn, STOPPING);
		on_disconnect(cmd);
	}
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct tasks *tasks = argument;

	(void)fd, (void)what;
	dataset_pins_expire(&tasks->pins);
	task_warm_expire(tasks, clock_now());
	refills_tick(tasks->refills, clock_now());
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
	linked_trees_open(&tasks->linked_trees, env->active->config->state_dir, state_queue);
	tasks->refills = refills_new(tasks);
	tasks->rule_timer = must(evtimer_new(base, on_rule_timer, tasks));
	check_rules_soon(tasks);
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
		finish_command(cmd);
	}
	task_warm_expire(tasks, INT64_MAX);
	event_free(tasks->tick);
	event_free(tasks->rule_timer);
	refills_free(tasks->refills);
	linked_trees_close(&tasks->linked_trees);
	dataset_pins_close(&tasks->pins);
	free(tasks);
}
