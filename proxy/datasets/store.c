#include "proxy/datasets/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/datasets/format.h"
#include "proxy/state/file.h"

#define FILE_NAME "datasets.json"

struct catalog_store {
	const char *state_dir;
	struct jobs *disk;
	const struct catalog *catalog; /* NULL once closed */
	uint64_t asked, begun, settled;
	unsigned writes; /* under way */
	int error;
};

struct write {
	struct catalog_store *store;
	uint64_t save;
	char *text;
	int error;
};

static void begin_write(struct catalog_store *store);

/* On the disk's thread. */
static void
write_file(void *argument)
{
	struct write *write = argument;
	int folder = open(write->store->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0 || !replace_file(folder, FILE_NAME, write->text, strlen(write->text)))
		write->error = errno;
	if (folder >= 0)
		close(folder);
}

static void
on_written(void *argument)
{
	struct write *write = argument;
	struct catalog_store *store = write->store;

	if (write->error != 0)
		log_rarely("cannot save %s/" FILE_NAME ": %s; changes to pins will not outlast a "
			   "restart",
			   ESCAPED(store->state_dir), ERROR_TEXT(write->error));
	store->error = write->error;
	store->settled = write->save;
	store->writes--;
	free(write->text);
	free(write);
	if (store->begun < store->asked)
		begin_write(store);
	else if (store->catalog == NULL && store->writes == 0)
		free(store);
}

static void
begin_write(struct catalog_store *store)
{
	struct write *write = NEW(struct write);

	*write = (struct write){ store, store->asked, catalog_print(store->catalog), 0 };
	store->begun = store->asked;
	store->writes++;
	jobs_add(store->disk, write_file, on_written, write);
}

uint64_t
catalog_store_save(struct catalog_store *store)
{
	store->asked++;
	if (store->writes == 0)
		begin_write(store);
	return store->asked;
}

bool
catalog_store_settled(const struct catalog_store *store, uint64_t save, int *error)
{
	*error = store->error;
	return store->settled >= save;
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

struct catalog_store *
catalog_store_open(const char *state_dir, struct jobs *disk, struct catalog *catalog)
{
	struct catalog_store *store = NEW(struct catalog_store);
	char path[PATH_MAX];
	FILE *file;

	*store = (struct catalog_store){ .state_dir = state_dir, .disk = disk, .catalog = catalog };
	snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
	if ((file = fopen(path, "re")) != NULL) {
		const char *fault = catalog_parse(catalog, file);

		fclose(file);
		if (fault != NULL)
			set_aside(path, fault);
	} else if (errno != ENOENT) {
		set_aside(path, ERROR_TEXT(errno));
	}
	return store;
}

void
catalog_store_close(struct catalog_store *store)
{
	if (store->begun < store->asked)
		begin_write(store);
	store->catalog = NULL;
	if (store->writes == 0)
		free(store);
}
