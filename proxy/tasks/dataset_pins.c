/*
 * Keeps the block cache's protected datasets in step with the catalog, and implements the commands
 * that list datasets and release pins. Main thread only.
 *
 *   {"command": "datasets"}
 *   {"command": "unpin", "tag": "job-1"}, or with "paths"
 */
#include <inttypes.h>
#include <sys/param.h>
#include <time.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/task_command.h"

static const struct export *
find_export(const struct tasks *tasks, const struct dataset_name *name)
{
	const struct service *service = tasks->service;

	for (size_t i = 0; i < service->config->export_count; i++)
		if (service->exports[i].id == name->export_id)
			return &service->exports[i];
	return NULL;
}

json_t *
dataset_pins_path(const struct tasks *tasks, const struct dataset_name *name)
{
	const char *export_name = find_export(tasks, name)->config->name;
	char path[CONFIG_MAX_PATH + 1 + PATH_MAX], escaped[ESCAPE_SIZE(sizeof(path))];

	snprintf(path, sizeof(path), "%s%s%s", export_name,
		 name->path[0] != '\0' && strcmp(export_name, "/") != 0 ? "/" : "", name->path);
	return must(json_string(escape_string(escaped, sizeof(escaped), path)));
}

void
dataset_pins_apply(struct tasks *tasks)
{
	blocks_protect(tasks->service->blocks, catalog_pinned(&tasks->catalog),
		       dataset_pins_loading(tasks));
}

void
dataset_pins_expire(struct tasks *tasks)
{
	size_t count = catalog_expire(&tasks->catalog, time(NULL));

	if (count == 0)
		return;
	log_info("pins that have expired: %zu", count);
	dataset_pins_apply(tasks);
	state_file_save(tasks->catalog_file);
}

/* Unpins the datasets whose exports have left the conf file, and returns their mask. */
static uint64_t
release_orphans(struct tasks *tasks)
{
	struct catalog *catalog = &tasks->catalog;
	struct pin_filter orphans = { 0 };

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++) {
		const struct dataset_name *name = &catalog->datasets[slot].name;
		const struct export *export = find_export(tasks, name);

		if (name->path != NULL && (export == NULL || export->config->retired))
			orphans.datasets |= DATASET_BIT(slot);
	}
	if (catalog_unpin(catalog, &orphans, 0) > 0)
		log_warning("the pins in exports that have left the conf file are released");
	return orphans.datasets;
}

void
dataset_pins_open(struct tasks *tasks, struct workqueue *disk)
{
	tasks->catalog_file =
		catalog_file_open(tasks->service->config->state_dir, disk, &tasks->catalog);
	catalog_forget(&tasks->catalog, release_orphans(tasks));
	dataset_pins_expire(tasks);
	dataset_pins_apply(tasks);
}

void
dataset_pins_release_retired(struct tasks *tasks)
{
	if (release_orphans(tasks) == 0)
		return;
	dataset_pins_apply(tasks);
	state_file_save(tasks->catalog_file);
}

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
	const struct catalog *catalog = &cmd->tasks->catalog;
	const struct dataset *dataset = &catalog->datasets[slot];
	struct pin_filter filter = { .datasets = DATASET_BIT(slot), .user = cmd->task.caller.uid };
	uint64_t size = dataset->size.bytes, selection = dataset->name.selection;
	uint64_t cached = MIN(cmd->usage->datasets[slot].bytes, size);

	/* clang-format off */
	return must(json_pack("{s:o, s:o?, s:I, s:I, s:I, s:f, s:I, s:b, s:b, s:o}",
		"path", dataset_pins_path(cmd->tasks, &dataset->name),
		"selection", selection != 0 ? json_sprintf("%016" PRIx64, selection) : NULL,
		"files", (json_int_t)dataset->size.files,
		"bytes", (json_int_t)size,
		"cached_bytes", (json_int_t)cached,
		"cached_share", size > 0 ? (double)cached / (double)size : 1.0,
		"warmed_at", (json_int_t)dataset->warmed_at,
		"loading", (dataset_pins_loading(cmd->tasks) & DATASET_BIT(slot)) != 0,
		"pinned", (catalog_pinned(catalog) & DATASET_BIT(slot)) != 0,
		"pins", list_pins(catalog, &filter)));
	/* clang-format on */
}

static enum step_result
list_datasets(struct task_command *cmd)
{
	uint64_t visible = catalog_visible_to(&cmd->tasks->catalog, cmd->task.caller.uid);
	json_t *datasets = must(json_array());

	for (unsigned slot = 0; slot < BLOCKS_MAX_DATASETS; slot++)
		if ((visible & DATASET_BIT(slot)) != 0)
			json_array_append_new(datasets, describe_dataset(cmd, slot));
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
	struct catalog *catalog = &cmd->tasks->catalog;
	const struct task_target *target = cmd->task.targets;
	struct pin_filter filter = { .datasets = UINT64_MAX, .user = cmd->task.caller.uid };
	size_t released;

	if (target != NULL)
		filter.datasets =
			catalog_below(catalog, task_command_export(cmd, target)->id, target->path);
	else
		filter.tag = cmd->terms.tag;
	released = catalog_unpin(catalog, &filter, cmd->peer_uid);
	task_command_set_result(cmd, "released", json_integer((json_int_t)released));
	task_command_set_result(cmd, "remaining", list_pins(catalog, &filter));
	if (released > 0) {
		dataset_pins_apply(cmd->tasks);
		cmd->save_id = state_file_save(cmd->tasks->catalog_file);
	}
	return STEP_DONE;
}

const struct command_ops unpin_command = {
	.name = "unpin",
	.parse = parse_unpin,
	.steps = { unpin, step_wait_saved },
};
