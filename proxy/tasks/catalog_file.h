/*
 * Loads and saves the catalog of datasets as state_dir/datasets.json, which formats.md describes.
 * Main thread only.
 */
#ifndef PROXY_TASKS_CATALOG_FILE_H
#define PROXY_TASKS_CATALOG_FILE_H

#include "proxy/lib/state_file.h"
#include "proxy/tasks/catalog.h"

/* Returns the file's text, which the caller frees. */
char *catalog_file_encode(const struct catalog *catalog);

/*
 * Fills an empty catalog from `file`. Returns NULL, or an error message with the catalog left
 * empty.
 */
const char *catalog_file_parse(struct catalog *catalog, FILE *file);

/*
 * Fills an empty catalog, blocking on the disk, and returns the state_file that saves it. An
 * unusable file is renamed.
 */
struct state_file *catalog_file_open(const char *state_dir, struct workqueue *workqueue,
				     struct catalog *catalog);

#endif
