#include "proxy/tasks/linked_trees.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/control/control_args.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/task_json.h"

#define FILE_NAME "links.json"
#define FORMAT 1

/* The paths of a longer list are recorded as their common directory. */
#define MAX_TREES_PER_TASK 8

static void
remove_tree(struct linked_trees *table, struct linked_tree *tree)
{
	free(tree->path);
	free(tree->reach);
	memmove(tree, tree + 1, (size_t)(table->trees + --table->count - tree) * sizeof(*tree));
}

static void
remove_all(struct linked_trees *table)
{
	while (table->count > 0)
		remove_tree(table, &table->trees[table->count - 1]);
}

/* Makes this the newest tree. Its `reach` only grows, as a warm-up may have been cut short. */
static void
add_tree(struct linked_trees *table, uint32_t export_id, const char *path, const char *reach)
{
	struct linked_tree added = { export_id, must(strdup(path)), must(strdup(reach)) };

	for (struct linked_tree *tree = table->trees; tree < table->trees + table->count; tree++) {
		if (tree->export_id == export_id && strcmp(tree->path, path) == 0) {
			shorten_to_common_dir(added.reach, tree->reach);
			remove_tree(table, tree);
			break;
		}
	}
	if (table->count == LINKED_TREES_MAX)
		remove_tree(table, table->trees);
	table->trees[table->count++] = added;
}

static void
find_common_dir(const struct task_target *target, char dir[PATH_MAX])
{
	const struct task *task = target->task;

	for (const struct task_target *other = task->targets;
	     other < task->targets + task->target_count; other++)
		if (other->reach != NULL && other->export == target->export)
			shorten_to_common_dir(dir, other->real_path);
}

void
linked_trees_record(struct linked_trees *table, const struct task *task)
{
	const struct task_target *previous = NULL;
	char path[PATH_MAX];

	for (const struct task_target *target = task->targets;
	     target < task->targets + task->target_count; target++) {
		bool merged = task->target_count > MAX_TREES_PER_TASK;

		if (target->reach == NULL)
			continue;
		if (!merged || previous == NULL || previous->export != target->export) {
			snprintf(path, sizeof(path), "%s", target->real_path);
			if (merged)
				find_common_dir(target, path);
		}
		add_tree(table, target_export(target)->id, path, target->reach);
		previous = target;
	}
	if (previous != NULL)
		state_file_save(table->file);
}

static void
add_once(struct task *task, size_t first_added, size_t export, const char *path)
{
	for (size_t i = first_added; i < task->target_count; i++)
		if (task->targets[i].export == export && strcmp(task->targets[i].path, path) == 0)
			return;
	task_json_add_target(task, export, path);
}

void
linked_trees_add_targets(const struct linked_trees *table, struct task *task)
{
	size_t count = task->target_count;

	for (size_t i = 0; i < count; i++) {
		const struct task_target given = task->targets[i]; /* the array may move */

		if (given.real_path == NULL || given.type != NF3DIR)
			continue;
		for (const struct linked_tree *tree = table->trees;
		     tree < table->trees + table->count; tree++) {
			const char *with_links = given.real_path;

			if (tree->export_id != target_export(&given)->id ||
			    path_below(tree->reach, given.real_path) != NULL)
				continue;
			if (path_below(tree->path, given.real_path) != NULL)
				with_links = tree->path;
			else if (path_below(given.real_path, tree->path) == NULL)
				continue;
			add_once(task, count, given.export,
				 task->kind == TASK_DROP ? with_links : tree->reach);
		}
	}
}

static char *
encode_table(const void *context)
{
	const struct linked_trees *table = context;
	json_t *trees = must(json_array());

	for (const struct linked_tree *tree = table->trees; tree < table->trees + table->count;
	     tree++)
		json_array_append_new(trees, must(json_pack("{s:I, s:o, s:o}", "export",
							    (json_int_t)tree->export_id, "path",
							    task_json_escape(tree->path), "reach",
							    task_json_escape(tree->reach))));
	return state_file_encode(FORMAT, must(json_pack("{s:o}", "trees", trees)), 1);
}

static const char *
parse_table(void *table, json_t *root)
{
	json_t *trees = json_object_get(root, "trees"), *tree;
	char path[PATH_MAX], reach[PATH_MAX];
	uint32_t export_id;
	size_t i;

	if (!json_is_array(trees))
		return "it lists no trees";
	json_array_foreach(trees, i, tree) {
		if (!control_args_parse_id(json_object_get(tree, "export"), &export_id) ||
		    !task_json_unescape(json_object_get(tree, "path"), path) ||
		    !task_json_unescape(json_object_get(tree, "reach"), reach)) {
			remove_all(table);
			return "a tree in it is not valid";
		}
		add_tree(table, export_id, path, reach);
	}
	return NULL;
}

void
linked_trees_open(struct linked_trees *table, const char *state_dir, struct workqueue *workqueue)
{
	static const struct state_file_type type = {
		.format = FORMAT,
		.parse = parse_table,
		.encode = encode_table,
		.policy = STATE_FILE_WARN,
		.consequence = "refresh and drop follow a tree's links once it is warmed again",
	};

	table->file = state_file_open(state_dir, FILE_NAME, &type, workqueue, table);
}

void
linked_trees_close(struct linked_trees *table)
{
	state_file_close(table->file);
	remove_all(table);
}
