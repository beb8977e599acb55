/*
 * Keeps the paths of a pinned selection in state_dir, so that it can be loaded again. formats.md
 * has the format. The files are read and written on a workqueue. Main thread only.
 */
#ifndef PROXY_TASKS_SELECTION_FILE_H
#define PROXY_TASKS_SELECTION_FILE_H

#include <stddef.h>
#include <stdint.h>

#include "proxy/lib/workqueue.h"

/* The paths of a larger selection are not kept. */
#define PATH_LIST_MAX ((size_t)32 << 20)

/* Paths, each followed by a NUL. A zeroed struct is an empty list. */
struct path_list {
	char *text;
	size_t size, capacity;
	bool too_long; /* the list is empty, and stays so */
};

void path_list_add(struct path_list *list, const char *path);
void path_list_clear(struct path_list *list);

/* Returns the path at *offset and moves past it, or returns NULL at the end. */
const char *path_list_next(const struct path_list *list, size_t *offset);

/* Returns what a path adds to dataset_name.selection. */
uint64_t selection_hash(const char *path);

/* Takes over the contents of `list`. */
void selection_file_write(struct workqueue *queue, const char *state_dir, unsigned slot,
			  struct path_list *list);
void selection_file_remove(struct workqueue *queue, const char *state_dir, uint64_t slots);

/* Gets the list, which it must clear. That is empty if the file is missing or not the right one. */
typedef void selection_file_callback(void *context, struct path_list list);

struct selection_job;

struct selection_job *selection_file_read(struct workqueue *queue, const char *state_dir,
					  unsigned slot, uint64_t selection,
					  selection_file_callback *done, void *context);

/* Keeps a read from calling `done`. */
void selection_file_cancel(struct selection_job *job);

#endif
