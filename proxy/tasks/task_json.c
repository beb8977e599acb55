#include "proxy/tasks/task_json.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/control/control_args.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/state/mounted_paths.h"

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

json_t *
task_json_escape(const char *path)
{
	char escaped[ESCAPE_SIZE(2 * PATH_MAX)];

	return must(json_string(escape_string(escaped, sizeof(escaped), path)));
}

bool
task_json_unescape(const json_t *json, char path[PATH_MAX])
{
	return json_is_string(json) && escape_undo(path, PATH_MAX, json_string_value(json)) &&
	       path_normalize(path);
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
		return "not under a mount of nfsplusd, and the conf file has no such export";
	target->export = (size_t)(export - config->exports);
	target->path = must(strdup(path_below(path, export->name)));
	target->mount_size = strlen(path_below(mount, export->name));
	return NULL;
}

/* A mount that the conf file does not know is left out, so that links into it are not followed. */
static void
parse_mounts(struct task *task, const json_t *mounts, const struct config *config)
{
	const json_t *json;
	size_t i;

	task->mounts = must(calloc(json_array_size(mounts) + 1, sizeof(struct task_mount)));
	json_array_foreach(mounts, i, json) {
		struct task_target mounted = { 0 };
		char point[PATH_MAX];

		if (task_json_unescape(json_object_get(json, "point"), point) &&
		    parse_target(&mounted, json, config) == NULL)
			task->mounts[task->mount_count++] =
				(struct task_mount){ must(strdup(point)), mounted.export,
						     mounted.path };
	}
}

json_t *
task_json_copy_mounts(const json_t *request)
{
	json_t *copy = must(json_array()), *json;
	const char *point, *mount, *below;
	size_t i;

	json_array_foreach(json_object_get(request, "mounts"), i, json)
		if (json_unpack(json, "{s:s, s:s, s:s}", "point", &point, "mount", &mount, "below",
				&below) == 0)
			json_array_append_new(copy,
					      must(json_pack("{s:s, s:s, s:s}", "point", point,
							     "mount", mount, "below", below)));
	return copy;
}

/* Returns the length of the nearest mounted path at or above `path`. */
static size_t
mounted_size(const struct export *export, const char *path)
{
	struct mounted_path mounted;

	return mounted_paths_find(export->mounts, path, &mounted) ? strlen(mounted.path) : 0;
}

json_t *
task_json_path(const struct export *export, const char *path, bool ask_mountd)
{
	size_t size = ask_mountd ? strlen(path) : mounted_size(export, path);
	char mount[2 * PATH_MAX];

	snprintf(mount, sizeof(mount), "%s/%.*s", export->config->name, (int)size, path);
	return must(json_pack("{s:o, s:o, s:b}", "mount", task_json_escape(mount), "below",
			      task_json_escape(path + size), "optional", true));
}

void
task_json_add_target(struct task *task, size_t export, const char *path)
{
	task->targets = must(
		reallocarray(task->targets, task->target_count + 1, sizeof(struct task_target)));
	task->targets[task->target_count++] = (struct task_target){
		.task = task,
		.export = export,
		.path = must(strdup(path)),
		.mount_size = mounted_size(&task->env->active->exports[export], path),
		.optional = true,
		.added = true,
	};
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
	task->check_only = json_is_true(json_object_get(request, "check"));
	parse_mounts(task, json_object_get(request, "mounts"), config);
	task->target_count = json_array_size(paths);
	task->targets = must(calloc(task->target_count, sizeof(struct task_target)));
	for (size_t i = 0; i < task->target_count; i++) {
		struct task_target *target = &task->targets[i];

		target->task = task;
		target->optional =
			json_is_true(json_object_get(json_array_get(paths, i), "optional"));
		target->error = parse_target(target, json_array_get(paths, i), config);
		if (target->error != NULL)
			target->state = TARGET_FAILED;
	}
	return NULL;
}

void
task_json_clear(struct task *task)
{
	for (size_t i = 0; i < task->target_count; i++) {
		free(task->targets[i].path);
		free(task->targets[i].real_path);
		free(task->targets[i].reach);
	}
	for (size_t i = 0; i < task->mount_count; i++) {
		free(task->mounts[i].point);
		free(task->mounts[i].path);
	}
	free(task->mounts);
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
	case TARGET_PENDING:
		return NULL;
	case TARGET_FOUND:
		return target->no_ttl && !target->task->refused ? "no_ttl" : NULL;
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

		if (note_kind(target) != NULL && !target->added)
			json_array_append_new(
				notes, must(json_pack("{s:i, s:s, s:s*}", "path", (int)i, "kind",
						      note_kind(target), "cause", target->error)));
	}
	return notes;
}

/* The name may be shown, because it came from a listing with the caller's own credential. */
static json_t *
first_skipped(const struct task *task, const struct skipped_files *skipped)
{
	if (skipped->target == NULL)
		return json_null();
	return json_pack("{s:i, s:o, s:s}", "path", (int)(skipped->target - task->targets), "below",
			 task_json_escape(skipped->path), "cause", skipped->error);
}

json_t *
task_json_result(const struct task *task)
{
	const struct task_skipped *skipped = &task->skipped;

	/* clang-format off */
	return must(json_pack("{s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:b, s:b, s:o, s:o, s:o, s:o}",
			      "refused", task->refused,
			      "done", (json_int_t)task->progress.done,
			      "bytes", (json_int_t)task->progress.bytes,
			      "unreadable", (json_int_t)skipped->unreadable.count,
			      "broken_links", (json_int_t)skipped->broken_links.count,
			      "outside_links", (json_int_t)skipped->outside_links.count,
			      "uncached", (json_int_t)skipped->uncached,
			      "unkept", (json_int_t)skipped->unkept,
			      "changing", (json_int_t)skipped->changing,
			      "too_large", skipped->too_large,
			      "no_room", skipped->no_room,
			      "first_unreadable", first_skipped(task, &skipped->unreadable),
			      "first_broken_link", first_skipped(task, &skipped->broken_links),
			      "first_outside_link", first_skipped(task, &skipped->outside_links),
			      "notes", list_notes(task)));
	/* clang-format on */
}
