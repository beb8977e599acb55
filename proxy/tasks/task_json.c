#include "proxy/tasks/task_json.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/control/control_args.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

static bool
parse_user(const json_t *user, struct credential *caller)
{
	const json_t *groups = json_object_get(user, "groups");

	caller->group_count = 0;
	while (caller->group_count < CREDENTIAL_MAX_GROUPS &&
	       caller->group_count < json_array_size(groups)) {
		uint32_t i = caller->group_count++;

		if (!control_args_parse_id(json_array_get(groups, i), &caller->groups[i]))
			return false;
	}
	return json_is_array(groups) &&
	       control_args_parse_id(json_object_get(user, "uid"), &caller->uid) &&
	       control_args_parse_id(json_object_get(user, "gid"), &caller->gid);
}

/* Sets what the conf file's rules say about the target: whether it is cached, and has a ttl. */
static void
apply_rules(struct task_target *target, const struct config *config, const char *path)
{
	const struct config_export *export = &config->exports[target->export];
	const struct config_rule *rule = config_find_rule(config, target->export, path);

	target->no_ttl = (rule != NULL ? rule->ttl : export->ttl) == 0;
	for (size_t i = 0; i < config->rule_count; i++)
		if (config->rules[i].export == target->export && config->rules[i].ttl > 0 &&
		    path_below(config->rules[i].path, path) != NULL)
			target->no_ttl = false;
	if (!(rule != NULL ? rule->cache : export->cache))
		target->state = TARGET_UNCACHED;
}

/*
 * The mount selects the export, because its calls go there even if another export's name is a
 * longer prefix of the path.
 */
static const char *
parse_target(struct task_target *target, const json_t *json, const struct config *config)
{
	char mount[PATH_MAX], path[PATH_MAX];
	const struct config_export *export;

	if (!control_args_parse_path(json, mount, path))
		return "the path is too long, or leads above its mount";
	if ((export = config_find_export(config, mount)) == NULL)
		return "the conf file has no such export";
	target->export = (size_t)(export - config->exports);
	target->path = must(strdup(path_below(path, export->name)));
	target->mount_size = strlen(path_below(mount, export->name));
	apply_rules(target, config, path);
	return NULL;
}

const char *
task_json_parse(struct task *task, const json_t *request, const struct config *config,
		bool needs_paths)
{
	const json_t *user = json_object_get(request, "user"),
		     *paths = json_object_get(request, "paths");

	if (user != NULL && task->caller.uid != 0)
		return "only root may act for another user";
	if (user != NULL && !parse_user(user, &task->caller))
		return "\"user\" needs \"uid\", \"gid\" and \"groups\"";
	if (paths == NULL && !needs_paths)
		return NULL;
	if (json_array_size(paths) == 0 || json_array_size(paths) > TASK_MAX_PATHS)
		return "\"paths\" must list 1 to 1024 paths";
	task->target_count = json_array_size(paths);
	task->targets = must(calloc(task->target_count, sizeof(struct task_target)));
	for (size_t i = 0; i < task->target_count; i++) {
		struct task_target *target = &task->targets[i];

		target->task = task;
		target->error = parse_target(target, json_array_get(paths, i), config);
		if (target->error != NULL)
			target->state = TARGET_FAILED;
	}
	return NULL;
}

void
task_json_clear(struct task *task)
{
	for (size_t i = 0; i < task->target_count; i++)
		free(task->targets[i].path);
	free(task->targets);
	free(task->demand);
}

json_t *
task_json_progress(const struct task *task)
{
	/* `counted` is read first, so that `found` is final if it is set. */
	bool counted = task->progress.counted;

	return must(json_pack("{s:{s:I, s:I, s:I, s:b}}", "progress", "found",
			      (json_int_t)task->progress.found, "done",
			      (json_int_t)task->progress.done, "bytes",
			      (json_int_t)task->progress.bytes, "counted", counted));
}

static const char *
note_kind(const struct task_target *target)
{
	switch (target->state) {
	case TARGET_FOUND:
		return target->no_ttl ? "no_ttl" : NULL;
	case TARGET_GONE:
		return "gone";
	case TARGET_UNCACHED:
		return "uncached";
	default:
		return "failed";
	}
}

static json_t *
list_notes(const struct task *task)
{
	json_t *notes = must(json_array());

	for (size_t i = 0; i < task->target_count; i++) {
		const struct task_target *target = &task->targets[i];

		if (note_kind(target) != NULL)
			json_array_append_new(
				notes, must(json_pack("{s:i, s:s, s:s*}", "path", (int)i, "kind",
						      note_kind(target), "cause", target->error)));
	}
	return notes;
}

/* The name may be shown, because it came from a listing with the caller's own credential. */
static json_t *
first_unreadable(const struct task *task)
{
	const struct task_skipped *skipped = &task->skipped;
	char below[ESCAPE_SIZE(PATH_MAX)];

	if (skipped->target == NULL)
		return json_null();
	return json_pack("{s:i, s:s, s:s}", "path", (int)(skipped->target - task->targets), "below",
			 escape_string(below, sizeof(below), skipped->path), "cause",
			 skipped->error);
}

json_t *
task_json_result(const struct task *task)
{
	const struct task_skipped *skipped = &task->skipped;

	/* clang-format off */
	return must(json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:b, s:b, s:o, s:o}",
			      "done", (json_int_t)task->progress.done,
			      "bytes", (json_int_t)task->progress.bytes,
			      "unreadable", (json_int_t)skipped->unreadable,
			      "uncached", (json_int_t)skipped->uncached,
			      "unkept", (json_int_t)skipped->unkept,
			      "changing", (json_int_t)skipped->changing,
			      "too_large", skipped->too_large,
			      "no_room", skipped->no_room,
			      "first_unreadable", first_unreadable(task),
			      "notes", list_notes(task)));
	/* clang-format on */
}
