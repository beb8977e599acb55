/*
 * The "drop" command, which removes the cached metadata and data below some paths, and the sender's
 * pins there. Main thread only.
 *
 *   {"command": "drop", "paths": [...]}
 */
#include "proxy/tasks/task_command.h"

static void
sweep_metadata(void *argument)
{
	const struct task_command *cmd = argument;

	metacache_sweep(meta_cache(cmd->tasks->service->meta));
}

static enum step_result
free_metadata(struct task_command *cmd)
{
	return task_command_sweep(cmd, sweep_metadata);
}

/* A path that no longer exists may have been a directory. */
static bool
is_tree(const struct task_target *target)
{
	return target->state == TARGET_GONE || target->type == NF3DIR;
}

/*
 * Releases the sender's pins below the targets. Unless the sender is root, datasets that others
 * have pinned are spared.
 */
static enum step_result
unpin_dropped(struct task_command *cmd)
{
	struct tasks *tasks = cmd->tasks;
	struct catalog *catalog = &tasks->catalog;
	struct pin_filter below = { 0 };
	uint64_t touched = 0;

	if (cmd->task.cancelled)
		return STEP_END;
	for (size_t i = 0; i < cmd->task.target_count; i++) {
		const struct task_target *target = &cmd->task.targets[i];

		if (!target->dropped)
			continue;
		below.datasets |=
			catalog_below(catalog, task_command_export(cmd, target)->id, target->path);
		if (!is_tree(target))
			touched |= catalog_above(catalog, task_command_export(cmd, target)->id,
						 target->path);
	}
	if (cmd->peer_uid != 0)
		cmd->spared = catalog_pinned_by_others(catalog, cmd->peer_uid);
	if (((touched | below.datasets) & cmd->spared) != 0)
		task_command_set_result(cmd, "spared", json_true());
	if (below.datasets != 0) {
		catalog_unpin(catalog, &below, cmd->peer_uid);
		catalog_forget(catalog, below.datasets & ~dataset_pins_loading(tasks));
		dataset_pins_apply(tasks);
		cmd->save_id = state_file_save(tasks->catalog_file);
	}
	return STEP_DONE;
}

static void
sweep_data(void *argument)
{
	struct task_command *cmd = argument;
	struct blocks *blocks = cmd->tasks->service->blocks;

	for (size_t i = 0; i < cmd->task.target_count && !cmd->task.cancelled; i++) {
		const struct task_target *target = &cmd->task.targets[i];
		nfs_fh3 file = handle_view(&target->handle);

		if (target->dropped && is_tree(target))
			cmd->spared_bytes +=
				blocks_drop_tree(blocks, task_command_export(cmd, target),
						 target->digest, cmd->spared);
		else if (target->dropped)
			blocks_drop_file(blocks, task_command_export(cmd, target), &file,
					 cmd->spared);
	}
}

static enum step_result
drop_data(struct task_command *cmd)
{
	return task_command_sweep(cmd, sweep_data);
}

static enum step_result
report_spared(struct task_command *cmd)
{
	if (cmd->spared_bytes > 0)
		task_command_set_result(cmd, "spared", json_true());
	return STEP_DONE;
}

const struct command_ops drop_command = {
	.name = "drop",
	.needs_nas = true,
	.kind = TASK_DROP,
	.steps = { step_run_task, free_metadata, step_wait_disks_loaded, unpin_dropped, drop_data,
		   report_spared, step_wait_barrier, step_wait_saved },
};
