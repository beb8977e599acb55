/* Loads and saves the catalog of datasets in state_dir. Main thread only. */
#ifndef PROXY_TASKS_CATALOG_STORE_H
#define PROXY_TASKS_CATALOG_STORE_H

#include "proxy/lib/state_file.h"
#include "proxy/tasks/catalog.h"

/*
 * Fills an empty catalog, blocking on the disk, and returns the state_file that saves it. An
 * unusable file is renamed.
 */
struct state_file *catalog_file_open(const char *state_dir, struct workqueue *workqueue,
				     struct catalog *catalog);

#endif
