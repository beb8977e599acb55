/*
 * Converts the catalog to and from the text of state_dir/datasets.json, which formats.md describes.
 * Any thread.
 */
#ifndef PROXY_TASKS_CATALOG_FILE_H
#define PROXY_TASKS_CATALOG_FILE_H

#include "proxy/tasks/catalog.h"

/* Returns the file's text, which the caller frees. */
char *catalog_file_encode(const struct catalog *catalog);

/*
 * Fills an empty catalog from `file`. Returns NULL, or an error message with the catalog left
 * empty.
 */
const char *catalog_file_parse(struct catalog *catalog, FILE *file);

#endif
