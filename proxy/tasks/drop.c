/*
 * The command that forgets the metadata and data below some paths, and the caller's pins there:
 *
 *   {"command": "drop", "paths": [...]}
 */
#include "proxy/tasks/ticket.h"

static void
sweep_metadata(void *argument)
{
	const struct ticket *ticket = argument;

	metacache_sweep(meta_cache(ticket->tasks->service->meta));
}

static enum step_result
free_metadata(struct ticket *ticket)
{
	return ticket_sweep(ticket, sweep_metadata);
}

static bool
is_tree(const struct target *target)
{
	return target->state == TARGET_GONE || target->type == NF3DIR;
}

static enum step_result
release_datasets(struct ticket *ticket)
{
	struct tasks *tasks = ticket->tasks;
	struct catalog *catalog = &tasks->catalog;
	struct pin_filter below = { 0 };
	uint64_t touched = 0;

	if (ticket->task.cancelled)
		return STEP_END;
	for (size_t i = 0; i < ticket->task.target_count; i++) {
		const struct target *target = &ticket->task.targets[i];

		if (!target->dropped)
			continue;
		below.datasets |=
			catalog_below(catalog, ticket_export(ticket, target)->id, target->path);
		if (!is_tree(target))
			touched |= catalog_above(catalog, ticket_export(ticket, target)->id,
						 target->path);
	}
	if (ticket->owner != 0)
		ticket->spared = catalog_pinned_by_others(catalog, ticket->owner);
	if (((touched | below.datasets) & ticket->spared) != 0)
		ticket_tell(ticket, "spared", json_true());
	if (below.datasets != 0) {
		catalog_unpin(catalog, &below, ticket->owner);
		catalog_forget(catalog, below.datasets & ~warmups_loading(tasks));
		pins_apply(tasks);
		ticket->save = state_file_save(tasks->store);
	}
	return STEP_DONE;
}

static void
sweep_data(void *argument)
{
	struct ticket *ticket = argument;
	struct blocks *blocks = ticket->tasks->service->blocks;

	for (size_t i = 0; i < ticket->task.target_count && !ticket->task.cancelled; i++) {
		const struct target *target = &ticket->task.targets[i];
		nfs_fh3 file = handle_view(&target->handle);

		if (target->dropped && is_tree(target))
			ticket->spared_bytes +=
				blocks_drop_tree(blocks, ticket_export(ticket, target),
						 target->lineage, ticket->spared);
		else if (target->dropped)
			blocks_drop_file(blocks, ticket_export(ticket, target), &file,
					 ticket->spared);
	}
}

static enum step_result
drop_data(struct ticket *ticket)
{
	return ticket_sweep(ticket, sweep_data);
}

static enum step_result
tell_spared(struct ticket *ticket)
{
	if (ticket->spared_bytes > 0)
		ticket_tell(ticket, "spared", json_true());
	return STEP_DONE;
}

const struct command drop_command = {
	.name = "drop",
	.asks_nas = true,
	.kind = TASK_DROP,
	.steps = { step_work, free_metadata, step_await_loaded, release_datasets, drop_data,
		   tell_spared, step_await_barrier, step_await_saved },
};
