/* Keeps the catalog of datasets in state_dir. Main thread. */
#ifndef PROXY_DATASETS_STORE_H
#define PROXY_DATASETS_STORE_H

#include "proxy/base/jobs.h"
#include "proxy/datasets/catalog.h"

struct catalog_store;

/* Fills an empty catalog, waiting on the disk. A file that cannot be used is set aside. */
struct catalog_store *catalog_store_open(const char *state_dir, struct jobs *disk,
					 struct catalog *catalog);

/* What is still being saved is finished with the jobs of `disk`. */
void catalog_store_close(struct catalog_store *store);

/* Saves the catalog in the background. Returns a number for catalog_store_settled(). */
uint64_t catalog_store_save(struct catalog_store *store);

/* Whether that save has been tried. If so, *error is the errno of the latest, or 0. */
bool catalog_store_settled(const struct catalog_store *store, uint64_t save, int *error);

#endif
