#include "proxy/datasets/store.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/datasets/format.h"

#define FILE_NAME "datasets.json"

static char *
print(const void *catalog)
{
	return catalog_print(catalog);
}

static void
set_aside(const char *path, const char *fault)
{
	char *aside;

	if (asprintf(&aside, "%s.damaged-%lld", path, (long long)time(NULL)) < 0)
		aside = NULL;
	if (rename(path, must(aside)) == 0)
		log_warning("cannot use %s: %s; it is now %s, and datasets must be pinned again",
			    ESCAPED(path), fault, ESCAPED(aside));
	else
		log_warning(
			"cannot use %s: %s, nor set it aside: %s; datasets must be pinned again",
			ESCAPED(path), fault, ERROR_TEXT(errno));
	free(aside);
}

struct state_file *
catalog_store_open(const char *state_dir, struct workqueue *disk, struct catalog *catalog)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	if ((file = fopen(path, "re")) != NULL) {
		const char *fault = catalog_parse(catalog, file);

		fclose(file);
		if (fault != NULL)
			set_aside(path, fault);
	} else if (errno != ENOENT) {
		set_aside(path, ERROR_TEXT(errno));
	}
	return state_file_new(state_dir, FILE_NAME, disk, print, catalog);
}
