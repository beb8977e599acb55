/* Keeps the catalog of datasets in state_dir. Main thread. */
#ifndef PROXY_TASKS_CATALOG_STORE_H
#define PROXY_TASKS_CATALOG_STORE_H

#include "proxy/lib/state_file.h"
#include "proxy/tasks/catalog.h"

/* Fills an empty catalog, waiting on the disk. A file that cannot be used is set aside. */
struct state_file *catalog_file_open(const char *state_dir, struct workqueue *workqueue,
				     struct catalog *catalog);

#endif
