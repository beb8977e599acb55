/* The catalog as state_dir/datasets.json has it. doc/datasets.md gives the format. Pure. */
#ifndef PROXY_TASKS_CATALOG_FILE_H
#define PROXY_TASKS_CATALOG_FILE_H

#include "proxy/tasks/catalog.h"

/* The caller frees the text. */
char *catalog_file_encode(const struct catalog *catalog);

/* Fills an empty catalog. Returns what is wrong with the file, leaving it empty, or NULL. */
const char *catalog_file_parse(struct catalog *catalog, FILE *file);

#endif
