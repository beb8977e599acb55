/*
 * The datasets that the block cache must not evict: those that are pinned, and those that a warm-up
 * is loading. This module keeps the catalog, its file and the block cache in step. Main thread
 * only.
 */
#ifndef PROXY_TASKS_DATASET_PINS_H
#define PROXY_TASKS_DATASET_PINS_H

#include <jansson.h>

#include "proxy/tasks/warmup.h"

struct dataset_pins {
	const struct task_env *env;
	struct catalog catalog;
	struct state_file *file;     /* saves `catalog` */
	struct workqueue *workqueue; /* of `file`, and of selection_file.h */
	uint64_t with_lists;         /* the slots that may have a selection file */
	uint64_t generation;         /* counts the calls of dataset_pins_apply() */
	LIST_HEAD(, warmup) warmups; /* task_warm.c adds and removes them */
};

/* Loads the catalog into a zeroed struct, blocking on the disk. `workqueue` writes the file. */
void dataset_pins_open(struct dataset_pins *pins, const struct task_env *env,
		       struct workqueue *workqueue);
void dataset_pins_close(struct dataset_pins *pins);

/* Returns the mask of the datasets that are being loaded. */
uint64_t dataset_pins_loading(const struct dataset_pins *pins);

/* Tells the block cache which datasets are pinned or loading. Call it when a warm-up ends. */
void dataset_pins_apply(struct dataset_pins *pins);

/*
 * Call this after each change of `catalog`. It does dataset_pins_apply() and starts to save the
 * file. Returns the id for state_file_save_done().
 */
uint64_t dataset_pins_save(struct dataset_pins *pins);

/* These release the pins that have expired, and those in exports that have left the conf file. */
void dataset_pins_expire(struct dataset_pins *pins);
void dataset_pins_release_retired(struct dataset_pins *pins);

/* Saves the paths of a selection that has just been pinned. Call dataset_pins_save() next. */
void dataset_pins_keep_list(struct dataset_pins *pins, struct dataset_spec *dataset);

const struct export *dataset_pins_export(const struct dataset_pins *pins,
					 const struct dataset_name *name);

/* Returns the dataset's path as it is mounted, as an escaped JSON string. */
json_t *dataset_pins_path(const struct dataset_pins *pins, const struct dataset_name *name);

#endif
