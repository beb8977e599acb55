/*
 * The commands that list datasets and release what is cached. "drop" removes the cached metadata
 * and data below some paths, and the sender's pins there. Main thread only.
 *
 *   {"command": "datasets"}
 *   {"command": "unpin", "tag": "job-1"}, or with "paths"; with "check" it releases nothing
 *   {"command": "drop", "paths": [...]}
 */
#include "proxy/tasks/task_command.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

static json_t *
list_pins(const struct catalog *catalog, const struct pin_filter *filter)
{
	json_t *pins = must(json_array());

	for (size_t i = 0; i < catalog->pin_count; i++) {
		const struct pin_terms *terms = &catalog->pins[i].terms;

		if (!catalog_pin_matches(&catalog->pins[i], filter))
			continue;
		/* clang-format off */
		json_array_append_new(pins, must(json_pack("{s:s?, s:I, s:I, s:o?}",
			"tag", terms->tag[0] != '\0' ? terms->tag : NULL,
			"owner", (json_int_t)terms->owner,
			"user", (json_int_t)terms->user,
			"expires_at", terms->expires_at != 0 ? json_integer(terms->expires_at) : NULL)));
		/* clang-format on */
	}
	return pins;
}

static json_t *
describe_dataset(const struct task_command *cmd, unsigned slot)
{
	const struct catalog *catalog = &cmd->tasks->pins.catalog;
	const struct dataset *dataset = &catalog->datasets[slot];
	struct pin_filter filter = { .datasets = DATASET_BIT(slot), .user = cmd->task.caller.uid };
	uint64_t size = dataset->size.bytes, selection = dataset->name.selection;
	uint64_t cached = MIN(cmd->usage->datasets[slot].bytes, size);

	/* clang-format off */
	return must(json_pack("{s:o, s:o?, s:I, s:I, s:I, s:f, s:I, s:b, s:b, s:o}",
		"path", dataset_pins_path(&cmd->tasks->pins, &dataset->name),
		"selection", selection != 0 ? json_sprintf("%016" PRIx64, selection) : NULL,
		"files", (json_int_t)dataset->size.files,
		"bytes", (json_int_t)size,
		"cached_bytes", (json_int_t)cached,
		"cached_share", size > 0 ? (double)cached / (double)size : 1.0,
		"warmed_at", (json_int_t)dataset->warmed_at,
		"loading", (dataset_pins_loading(&cmd->tasks->pins) & DATASET_BIT(slot)) != 0,
		"pinned", (catalog_pinned(catalog) & DATASET_BIT(slot)) != 0,
		"pins", list_pins(catalog, &filter)));
	/* clang-format on */
}

static enum step_result
list_datasets(struct task_command *cmd)
{
	uint64_t visible = catalog_visible_to(&cmd->tasks->pins.catalog, cmd->task.caller.uid);
	json_t *datasets = must(json_array());

	for (; visible != 0; visible &= visible - 1) {
		unsigned slot = (unsigned)__builtin_ctzll(visible);
		json_t *dataset = describe_dataset(cmd, slot);

		refills_describe(cmd->tasks->refills, slot, dataset);
		json_array_append_new(datasets, dataset);
	}
	task_command_set_result(cmd, "datasets", datasets);
	return STEP_DONE;
}

const struct command_ops datasets_command = {
	.name = "datasets",
	.steps = { step_wait_disks_loaded, step_collect_usage, list_datasets },
};

static const char *
parse_unpin(struct task_command *cmd, const json_t *request)
{
	const char *tag = json_string_value(json_object_get(request, "tag"));

	cmd->check_only = json_is_true(json_object_get(request, "check"));
	if (tag == NULL && cmd->task.target_count == 1)
		return cmd->task.targets[0].error;
	if (tag == NULL || cmd->task.target_count > 0)
		return "unpin needs a \"tag\" or one path";
	if (!pin_tag_is_valid(tag))
		return "a tag is " PIN_TAG_RULE;
	snprintf(cmd->terms.tag, sizeof(cmd->terms.tag), "%s", tag);
	return NULL;
}

static enum step_result
unpin(struct task_command *cmd)
{
	struct catalog *catalog = &cmd->tasks->pins.catalog;
	const struct task_target *target = cmd->task.targets;
	struct pin_filter filter = { .datasets = UINT64_MAX, .user = cmd->task.caller.uid };
	size_t released;

	if (target != NULL)
		filter.datasets = catalog_below(catalog, target_export(target)->id, target->path);
	else
		filter.tag = cmd->terms.tag;
	released = cmd->check_only ? catalog_count_pins(catalog, &filter, cmd->peer_uid)
				   : catalog_unpin(catalog, &filter, cmd->peer_uid);
	task_command_set_result(cmd, "released", json_integer((json_int_t)released));
	task_command_set_result(cmd, "remaining", list_pins(catalog, &filter));
	if (released > 0 && !cmd->check_only)
		cmd->save_id = dataset_pins_save(&cmd->tasks->pins);
	return STEP_DONE;
}

const struct command_ops unpin_command = {
	.name = "unpin",
	.parse = parse_unpin,
	.steps = { unpin, step_wait_saved },
};

static void
sweep_metadata(void *argument)
{
	const struct task_command *cmd = argument;

	metacache_sweep(meta_cache(cmd->tasks->env->meta));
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

/* A dataset is named by the path that was given, which may or may not lead through a link. */
uint64_t
task_find_datasets(const struct task_command *cmd, catalog_find_fn *find, bool of_trees)
{
	const struct catalog *catalog = &cmd->tasks->pins.catalog;
	uint64_t found = 0;

	for (const struct task_target *target = cmd->task.targets;
	     target < cmd->task.targets + cmd->task.target_count; target++) {
		if (target->added || (target->real_path == NULL && target->state != TARGET_GONE) ||
		    (is_tree(target) && !of_trees))
			continue;
		found |= find(catalog, target_export(target)->id, target->path);
		if (target->real_path != NULL)
			found |= find(catalog, target_export(target)->id, target->real_path);
	}
	return found;
}

/*
 * Releases the sender's pins below the targets. Unless the sender is root, datasets that others
 * have pinned are spared. A pinned dataset elsewhere keeps the files that links here lead to.
 */
static enum step_result
unpin_dropped(struct task_command *cmd)
{
	struct catalog *catalog = &cmd->tasks->pins.catalog;
	struct pin_filter below = { .datasets = task_find_datasets(cmd, catalog_below, true) };

	if (cmd->task.cancelled)
		return STEP_END;
	if (cmd->peer_uid != 0)
		cmd->spared = catalog_pinned_by_others(catalog, cmd->peer_uid);
	if (((task_find_datasets(cmd, catalog_above, false) | below.datasets) & cmd->spared) != 0)
		task_command_set_result(cmd, "spared", json_true());
	if (catalog_unpin(catalog, &below, cmd->peer_uid) > 0)
		cmd->save_id = dataset_pins_save(&cmd->tasks->pins);
	cmd->task.spared = cmd->spared | (catalog_pinned(catalog) &
					  ~task_find_datasets(cmd, catalog_above, true));
	return STEP_DONE;
}

static enum step_result
wait_for_refills(struct task_command *cmd)
{
	return refills_stop_unpinned(cmd->tasks->refills,
				     task_find_datasets(cmd, catalog_below, true))
		       ? STEP_DONE
		       : STEP_AGAIN;
}

static enum step_result
forget_dropped(struct task_command *cmd)
{
	struct dataset_pins *pins = &cmd->tasks->pins;
	uint64_t below = task_find_datasets(cmd, catalog_below, true);

	if (cmd->task.cancelled)
		return STEP_END;
	if (below != 0) {
		catalog_forget(&pins->catalog, below & ~dataset_pins_loading(pins));
		cmd->save_id = dataset_pins_save(pins);
	}
	return STEP_DONE;
}

static void
sweep_data(void *argument)
{
	struct task_command *cmd = argument;
	struct blocks *blocks = cmd->tasks->env->blocks;
	uint64_t spared_bytes = 0;

	for (size_t i = 0; i < cmd->task.target_count && !cmd->task.cancelled; i++) {
		const struct task_target *target = &cmd->task.targets[i];
		nfs_fh3 file = handle_view(&target->handle);

		if (target->dropped && is_tree(target))
			spared_bytes += blocks_drop_tree(blocks, target_export(target),
							 target->digest, cmd->spared);
		else if (target->dropped)
			blocks_drop_file(blocks, target_export(target), &file, cmd->spared);
	}
	if (spared_bytes > 0)
		task_command_set_result(cmd, "spared", json_true());
}

static enum step_result
drop_data(struct task_command *cmd)
{
	return task_command_sweep(cmd, sweep_data);
}

const struct command_ops drop_command = {
	.name = "drop",
	.needs_nas = true,
	.kind = TASK_DROP,
	.steps = { step_locate, step_add_linked, step_wait_disks_loaded, unpin_dropped,
		   wait_for_refills, step_run_task, free_metadata, forget_dropped, drop_data,
		   step_tell_kernel, step_wait_barrier, step_wait_saved, step_wait_kernel },
};
