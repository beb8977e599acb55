/*
 * Remembers the trees in which a warm-up has followed symbolic links, and where those led. With
 * that, "refresh" and "drop" reach the same files, and need not list any other tree to look for
 * links. It is saved as state_dir/links.json; see formats.md. Main thread only.
 */
#ifndef PROXY_TASKS_LINKED_TREES_H
#define PROXY_TASKS_LINKED_TREES_H

#include "proxy/lib/state_file.h"
#include "proxy/tasks/task.h"

/* A full table forgets the tree that was warmed longest ago. */
#define LINKED_TREES_MAX 1024

/* Both paths are relative to the export's root, and have no symbolic links. */
struct linked_tree {
	uint32_t export_id;
	char *path;
	char *reach; /* everything that its links lead to lies at or below this */
};

struct linked_trees {
	struct linked_tree trees[LINKED_TREES_MAX]; /* the oldest first */
	size_t count;
	struct state_file *file;
};

/* Loads the table into a zeroed struct, blocking on the disk. `workqueue` writes the file. */
void linked_trees_open(struct linked_trees *table, const char *state_dir,
		       struct workqueue *workqueue);
void linked_trees_close(struct linked_trees *table);

/* Records the links that a warm-up's task has followed. */
void linked_trees_record(struct linked_trees *table, const struct task *task);

/*
 * Adds targets to a refresh or a drop whose own have been found. A refresh gets the places that
 * links in its directories lead to. A drop must not take other files along, so it gets the
 * directories that have the links, to crawl them.
 */
void linked_trees_add_targets(const struct linked_trees *table, struct task *task);

#endif
