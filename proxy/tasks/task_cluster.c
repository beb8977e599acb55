/*
 * The commands that act on the whole cluster. Main thread only.
 *
 *   {"command": "refresh-cluster", "paths": [...]}
 *   {"command": "share", "paths": [...], "pass": "first", "total_bytes": 1000}
 *
 * "refresh-cluster" refreshes on this host, and then tells the other hosts to do so.
 *
 * "share" loads data that the client has measured into the shared tier. The "first" pass skips data
 * that other hosts have claimed, so that all hosts fetch in parallel. The "last" pass waits for
 * those hosts, and fetches what they have left. "check" only counts what is in the tier, and "fit"
 * only reports whether the paths or their size would be refused.
 */
#include "proxy/tasks/task_command.h"

#include "proxy/cluster/cluster.h"
#include "proxy/invalidation/cluster_refresh.h"

static const char *
parse_refresh_cluster(struct task_command *cmd, const json_t *request)
{
	struct task *task = &cmd->task;

	(void)request;
	if (cmd->peer_uid != 0)
		return "only root may refresh the whole cluster";
	if (task->env->cluster != NULL && task->env->cluster->redis == NULL)
		return "invalidations need Redis, and [cluster] has no \"servers\" in the conf "
		       "file";
	cmd->refresh = cluster_refresh_new();
	for (size_t i = 0; i < task->target_count; i++) {
		struct task_target *target = &task->targets[i];
		struct inval_export *export;

		if (target->state == TARGET_FAILED)
			continue;
		export = invalidation_find_export(task->env->cluster, target_export(target));
		if (export != NULL) {
			cluster_refresh_add_export(cmd->refresh, export);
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

		/* The top of a prefix is a directory with an empty handle. */
		if (target->handle.size > 0 || target->type == NF3DIR)
			cluster_refresh_add_object(invalidation_find_export(cmd->task.env->cluster,
									    target_export(target)),
						   &target->handle, target->type);
	}
	return STEP_DONE;
}

static enum step_result
wait_until_published(struct task_command *cmd)
{
	return cluster_refresh_poll(cmd->refresh, &cmd->error) ? STEP_DONE : STEP_AGAIN;
}

const struct command_ops refresh_cluster_command = {
	.name = "refresh-cluster",
	.needs_nas = true,
	.kind = TASK_REFRESH,
	.parse = parse_refresh_cluster,
	.steps = { step_locate, step_add_linked, step_run_task, step_check_pinned, step_tell_kernel,
		   publish_refresh, wait_until_published, step_wait_kernel },
};

static const char *
parse_share(struct task_command *cmd, const json_t *request)
{
	static const char *const passes[] = { [SHARE_MODE_FIRST_PASS] = "first",
					      [SHARE_MODE_LAST_PASS] = "last",
					      [SHARE_MODE_CHECK] = "check" };
	const struct task_env *env = cmd->tasks->env;
	const char *pass = json_string_value(json_object_get(request, "pass"));
	struct task *task = &cmd->task;

	if (cmd->peer_uid != 0)
		return "only root may use --cluster";
	if (env->cluster == NULL)
		return "the conf file has no [cluster]";
	for (enum share_mode mode = SHARE_MODE_FIRST_PASS; pass != NULL && mode <= SHARE_MODE_CHECK;
	     mode++)
		if (strcmp(pass, passes[mode]) == 0)
			task->share_mode = mode;
	if (task->share_mode == SHARE_MODE_NONE && (pass == NULL || strcmp(pass, "fit") != 0))
		return "\"pass\" must be fit, first, last or check";
	if (cluster_capacity(env->cluster) == 0)
		return "the shared tier does not answer; see nfsplus-status";
	cmd->total_bytes = (uint64_t)json_integer_value(json_object_get(request, "total_bytes"));
	for (struct task_target *target = task->targets;
	     target < task->targets + task->target_count; target++) {
		if (target->state == TARGET_PENDING &&
		    env->active->config->exports[target->export].cluster_name == NULL) {
			target->state = TARGET_FAILED;
			target->error = "its export has no cluster_name in the conf file";
			task->refused = true;
		}
	}
	return NULL;
}

static enum step_result
check_tier_capacity(struct task_command *cmd)
{
	uint64_t capacity = cluster_capacity(cmd->tasks->env->cluster);

	if (cmd->task.refused)
		return STEP_END;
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
	.steps = { check_tier_capacity, step_run_task, step_record_links },
};
