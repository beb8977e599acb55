#include "proxy/tasks/catalog_store.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/catalog_file.h"

#define FILE_NAME "datasets.json"

static char *
encode_catalog(const void *catalog)
{
	return catalog_file_encode(catalog);
}

static void
rename_damaged(const char *path, const char *error)
{
	char *new_path;

	if (asprintf(&new_path, "%s.damaged-%lld", path, (long long)time(NULL)) < 0)
		new_path = NULL;
	if (rename(path, must(new_path)) == 0)
		log_warning("cannot use %s: %s; it is now %s, and datasets must be pinned again",
			    ESCAPED(path), error, ESCAPED(new_path));
	else
		log_warning(
			"cannot use %s: %s, nor set it aside: %s; datasets must be pinned again",
			ESCAPED(path), error, ERROR_TEXT(errno));
	free(new_path);
}

struct state_file *
catalog_file_open(const char *state_dir, struct workqueue *workqueue, struct catalog *catalog)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	if ((file = fopen(path, "re")) != NULL) {
		const char *error = catalog_file_parse(catalog, file);

		fclose(file);
		if (error != NULL)
			rename_damaged(path, error);
	} else if (errno != ENOENT) {
		rename_damaged(path, ERROR_TEXT(errno));
	}
	return state_file_new(state_dir, FILE_NAME, workqueue, encode_catalog, catalog);
}
