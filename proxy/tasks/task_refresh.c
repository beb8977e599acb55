/*
 * The "refresh-cluster" command, which refreshes on this host and then tells the cluster's other
 * hosts to. Main thread only.
 *
 *   {"command": "refresh-cluster", "paths": [...]}
 */
#include "proxy/invalidation/cluster_refresh.h"
#include "proxy/tasks/task_command.h"

static struct inval_export *
find_inval_export(const struct task_command *cmd, const struct task_target *target)
{
	const struct service *service = cmd->tasks->service;

	return invalidation_find_export(service->cluster, &service->exports[target->export]);
}

static const char *
parse_refresh_cluster(struct task_command *cmd, const json_t *request)
{
	struct task *task = &cmd->task;

	(void)request;
	if (cmd->peer_uid != 0)
		return "only root may refresh the whole cluster";
	cmd->refresh = cluster_refresh_new();
	for (size_t i = 0; i < task->target_count; i++) {
		struct task_target *target = &task->targets[i];

		if (target->state == TARGET_FAILED)
			continue;
		if (find_inval_export(cmd, target) != NULL) {
			cluster_refresh_add_export(cmd->refresh, find_inval_export(cmd, target));
		} else {
			target->state = TARGET_FAILED;
			target->error = "its export has no cluster_name in the conf file";
		}
	}
	return NULL;
}

static enum step_result
publish_refresh(struct task_command *cmd)
{
	for (size_t i = 0; i < cmd->task.target_count; i++) {
		const struct task_target *target = &cmd->task.targets[i];

		if (target->handle.size > 0)
			cluster_refresh_add_object(find_inval_export(cmd, target), &target->handle,
						   target->type);
	}
	return STEP_DONE;
}

static enum step_result
wait_until_published(struct task_command *cmd)
{
	return cluster_refresh_poll(cmd->refresh, &cmd->error) ? STEP_DONE : STEP_AGAIN;
}

/* This is not a flag of "refresh", so that a daemon without the feature refuses it. */
const struct command_ops refresh_cluster_command = {
	.name = "refresh-cluster",
	.needs_nas = true,
	.kind = TASK_REFRESH,
	.parse = parse_refresh_cluster,
	.steps = { step_run_task, publish_refresh, wait_until_published },
};
