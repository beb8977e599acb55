#include "proxy/tasks/rule_check.h"

#include <stdlib.h>

#include "proxy/config/mount_entry.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/tasks/task_command.h"
#include "proxy/tasks/task_json.h"

/*
 * A symbolic link may soon be changed, and a missing directory made. A rule that names an existing
 * directory without a link seldom changes, and is checked less often.
 */
#define RECHECK_INTERVAL MINUTE
#define RECHECK_INTERVAL_PLAIN (10 * MINUTE)

_Static_assert(CONFIG_MAX_RULES <= TASK_MAX_PATHS, "one request must hold all rules");

/* One request, for some of the rules of one export. */
struct rule_check {
	struct tasks *tasks;
	uint64_t generation; /* of rule_paths; the indexes are void once that has changed */
	bool asks_mountd;
	size_t count;
	size_t indexes[CONFIG_MAX_RULES];
};

static const struct command_ops locate_command = {
	.name = "locate",
	.needs_nas = true,
	.kind = TASK_LOCATE,
	.steps = { step_run_task },
};

static json_t *
list_mounts(const struct config *config)
{
	json_t *mounts = must(json_array());
	const struct mntent *mount;
	struct mount_table table;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH))
		return mounts;
	while ((mount = mount_table_next(&table)) != NULL) {
		const char *source = mount_entry_source_if_ours(mount, config);

		if (source != NULL)
			json_array_append_new(
				mounts, must(json_pack("{s:o, s:o, s:s}", "point",
						       task_json_escape(mount->mnt_dir), "mount",
						       task_json_escape(source), "below", "")));
	}
	mount_table_close(&table);
	return mounts;
}

static bool
is_mounted_here(const struct task_target *target)
{
	for (size_t i = 0; i < target->task->mount_count; i++)
		if (target->task->mounts[i].export == target->export)
			return true;
	return false;
}

/*
 * Returns whether the rule would allow more staleness than its export through a user's symbolic
 * link to someone else's directory. Anyone who may write beside the rule's path could make such a
 * link.
 */
static bool
is_misdirected(const struct config_rule *rule, const struct task_target *target)
{
	const struct config_export *export = target_export(target)->config;

	return target->has_foreign_link && rule->cache && rule->ttl > 0 &&
	       (!export->cache || rule->ttl > export->ttl || rule->dir_ttl > export->dir_ttl);
}

/*
 * A rule keeps its real path unless the NAS has shown that to be wrong. An absolute link seems to
 * lead out of the export while that is not mounted, such as just after a boot, which proves
 * nothing.
 */
static void
record_target(struct rule_paths *paths, size_t index, const struct config_rule *config,
	      const struct task_target *target)
{
	struct rule_path *rule = &paths->rules[index];
	char real[2 * PATH_MAX];

	rule->state = RULE_MATCHES_NOTHING;
	if (target->real_path != NULL && target->type == NF3DIR &&
	    !is_misdirected(config, target)) {
		rule->state = RULE_MATCHES;
		rule->reason = NULL;
		rule_paths_set_real(paths, index,
				    target_conf_path(target, target->real_path, real));
		return;
	}
	if (target->real_path != NULL) {
		rule->reason = target->type != NF3DIR ? "it is not a directory"
						      : "a symbolic link in it belongs neither to "
							"root nor to the owner of its target";
	} else if (target->state == TARGET_GONE) {
		rule->reason = "there is no such directory";
	} else {
		rule->reason = target->error;
		if (target->symlink_error == SYMLINK_OK ||
		    (target->symlink_error == SYMLINK_LEAVES_EXPORT && rule->real != NULL &&
		     !is_mounted_here(target))) {
			rule->state = RULE_UNKNOWN;
			return;
		}
	}
	rule_paths_set_real(paths, index, NULL);
}

static void
finish_rule(struct tasks *tasks, size_t index, const struct task_target *target)
{
	struct rule_path *rule = &tasks->env->rule_paths->rules[index];
	const struct config_rule *config = &tasks->env->active->config->rules[index];
	enum rule_state before = rule->state;

	record_target(tasks->env->rule_paths, index, config, target);
	rule->checking = false;
	rule->checked_at = clock_now();
	rule->client_calls = call_stats_count(tasks->env->stats, target->export);
	if (rule->state == RULE_MATCHES_NOTHING && before != RULE_MATCHES_NOTHING)
		log_info("[rule %s] matches nothing: %s: %s", ESCAPED(config->name),
			 ESCAPED(rule->written), rule->reason);
}

static void send_check(struct rule_check *check);

/* A path that LOOKUPs do not find may lie in a nested export, which only mountd knows. */
static void
on_located(void *context, const struct task_command *cmd)
{
	struct rule_check *check = context;
	size_t missing = 0;

	if (check->generation == check->tasks->env->rule_paths->generation &&
	    !cmd->task.cancelled) {
		for (size_t i = 0; i < cmd->task.target_count; i++) {
			const struct task_target *target = &cmd->task.targets[i];

			if (target->state == TARGET_GONE && !check->asks_mountd)
				check->indexes[missing++] = check->indexes[i];
			else
				finish_rule(check->tasks, check->indexes[i], target);
		}
	}
	check->count = missing;
	check->asks_mountd = true;
	if (missing > 0)
		send_check(check);
	else
		free(check);
}

static void
send_check(struct rule_check *check)
{
	const struct task_env *env = check->tasks->env;
	const struct config *config = env->active->config;
	const struct export *export =
		&env->active->exports[config->rules[check->indexes[0]].export];
	json_t *paths = must(json_array());
	struct credential root;

	for (size_t i = 0; i < check->count; i++) {
		const char *written = env->rule_paths->rules[check->indexes[i]].written;

		json_array_append_new(
			paths, task_json_path(export, path_below(written, export->config->name),
					      check->asks_mountd));
	}
	credential_init_root(&root);
	task_command_submit(
		check->tasks, &locate_command,
		must(json_pack("{s:o, s:o}", "paths", paths, "mounts", list_mounts(config))), &root,
		0, on_located, check);
}

static bool
is_due(const struct task_env *env, size_t index, int64_t now)
{
	const struct rule_path *rule = &env->rule_paths->rules[index];
	size_t export = env->active->config->rules[index].export;
	bool plain = rule->state == RULE_MATCHES && rule->real == NULL;

	if (rule->checking || env->active->exports[export].links.up_since == 0)
		return false;
	return rule->state == RULE_UNCHECKED ||
	       (now - rule->checked_at >= (plain ? RECHECK_INTERVAL_PLAIN : RECHECK_INTERVAL) &&
		call_stats_count(env->stats, export) != rule->client_calls);
}

/* Each export has a request of its own, so that a NAS that stops answering holds up no other. */
static void
check_export(struct tasks *tasks, size_t first, int64_t now)
{
	const struct config *config = tasks->env->active->config;
	struct rule_paths *paths = tasks->env->rule_paths;
	struct rule_check *check = NEW(struct rule_check);

	check->tasks = tasks;
	check->generation = paths->generation;
	for (size_t i = first; i < paths->count; i++) {
		if (i == first || (config->rules[i].export == config->rules[first].export &&
				   is_due(tasks->env, i, now))) {
			paths->rules[i].checking = true;
			check->indexes[check->count++] = i;
		}
	}
	send_check(check);
}

bool
rule_check_tick(struct tasks *tasks, int64_t now)
{
	const struct rule_paths *paths = tasks->env->rule_paths;
	bool waiting = false;

	for (size_t i = 0; i < paths->count && !tasks->stopped; i++) {
		if (is_due(tasks->env, i, now))
			check_export(tasks, i, now);
		waiting |= paths->rules[i].state == RULE_UNCHECKED && !paths->rules[i].checking;
	}
	return waiting;
}
