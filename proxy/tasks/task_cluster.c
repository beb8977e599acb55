/*
 * The "share" command, which loads data into the cluster's shared tier. The client has measured the
 * data first. Main thread only.
 *
 *   {"command": "share", "paths": [...], "pass": "first", "total_bytes": 1000}
 *
 * The "first" pass skips data that other hosts have claimed, so that all hosts fetch in parallel.
 * The "last" pass waits for those hosts, and fetches what they have left. "check" only counts what
 * is in the tier, and "fit" only reports whether the data would be refused as too large.
 */
#include "proxy/cluster/cluster.h"
#include "proxy/tasks/task_command.h"

static const char *
parse_share(struct task_command *cmd, const json_t *request)
{
	static const char *const passes[] = { [SHARE_MODE_FIRST_PASS] = "first",
					      [SHARE_MODE_LAST_PASS] = "last",
					      [SHARE_MODE_CHECK] = "check" };
	const struct service *service = cmd->tasks->service;
	const char *pass = json_string_value(json_object_get(request, "pass"));
	struct task *task = &cmd->task;

	if (cmd->peer_uid != 0)
		return "only root may use --cluster";
	if (service->cluster == NULL)
		return "the conf file has no [cluster]";
	for (enum share_mode mode = SHARE_MODE_FIRST_PASS; pass != NULL && mode <= SHARE_MODE_CHECK;
	     mode++)
		if (strcmp(pass, passes[mode]) == 0)
			task->share_mode = mode;
	if (task->share_mode == SHARE_MODE_NONE && (pass == NULL || strcmp(pass, "fit") != 0))
		return "\"pass\" must be fit, first, last or check";
	if (cluster_capacity(service->cluster) == 0)
		return "the cluster's engine does not answer; see nfsplus-status";
	cmd->total_bytes = (uint64_t)json_integer_value(json_object_get(request, "total_bytes"));
	for (struct task_target *target = task->targets;
	     target < task->targets + task->target_count; target++) {
		if (target->state == TARGET_PENDING &&
		    service->config->exports[target->export].cluster_name == NULL) {
			target->state = TARGET_FAILED;
			target->error = "its export has no cluster_name in the conf file";
		}
	}
	return NULL;
}

static enum step_result
check_tier_capacity(struct task_command *cmd)
{
	uint64_t capacity = cluster_capacity(cmd->tasks->service->cluster);

	if (cmd->total_bytes <= capacity)
		return cmd->task.share_mode != SHARE_MODE_NONE ? STEP_DONE : STEP_END;
	task_command_set_result(cmd, "misfit",
				json_pack("{s:I, s:I}", "needed_bytes",
					  (json_int_t)cmd->total_bytes, "limit_bytes",
					  (json_int_t)capacity));
	return STEP_END;
}

const struct command_ops share_command = {
	.name = "share",
	.needs_nas = true,
	.kind = TASK_LOAD,
	.parse = parse_share,
	.steps = { check_tier_capacity, step_run_task },
};
