#include "proxy/meta/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "metacache/snapshot.h"
#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/base/plural.h"
#include "proxy/base/thread.h"
#include "proxy/config/escape.h"
#include "proxy/meta/meta.h"
#include "proxy/state/file.h"

#define SNAPSHOT "metadata"
#define SEAL "metadata.seal"

#define LOAD_PATIENCE_S 1
#define SAVE_LIMIT (30 * SECOND)

struct keeper {
	const char *state_dir;
	int folder;
	struct metacache *cache;
	struct restorer *restorer;

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool loaded, must_save, must_end;
	atomic_bool stop_loading, stop_saving, ended;
	int64_t save_deadline;

	/* The thread's, until it has ended. */
	int64_t begun_at;
	bool saved;
};

static FILE *
open_file(const struct keeper *keeper, const char *name)
{
	int fd = openat(keeper->folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	return fd >= 0 ? must(fdopen(fd, "r")) : NULL;
}

static void
complain(const struct keeper *keeper, const char *name, const char *fault)
{
	log_warning("the metadata cache starts cold: cannot use %s/%s: %s",
		    ESCAPED(keeper->state_dir), name, fault);
}

/* The seal is gone for good before any call is served, so a run that crashes leaves none. */
static bool
break_seal(struct keeper *keeper)
{
	FILE *file = open_file(keeper, SEAL);
	char cause[64];
	const char *fault;

	if (file == NULL && errno == ENOENT)
		return true;
	if (file == NULL || unlinkat(keeper->folder, SEAL, 0) != 0 || fsync(keeper->folder) != 0)
		fault = strerror_r(errno, cause, sizeof(cause));
	else
		fault = restorer_read_seal(keeper->restorer, file);
	if (fault != NULL)
		complain(keeper, SEAL, fault);
	if (file != NULL)
		fclose(file);
	return fault == NULL;
}

static void
load(struct keeper *keeper)
{
	FILE *file = open_file(keeper, SNAPSHOT);
	const char *fault;
	uint64_t files;

	if (file == NULL) {
		if (errno != ENOENT)
			complain(keeper, SNAPSHOT, ERROR_TEXT(errno));
		return;
	}
	fault = restorer_read_snapshot(keeper->restorer, file, &keeper->stop_loading);
	files = metacache_stats(keeper->cache).files;
	if (fault != NULL)
		complain(keeper, SNAPSHOT, fault);
	else
		log_info("the metadata cache is loaded, with %" PRIu64 " file%s", files,
			 plural(files));
	posix_fadvise(fileno(file), 0, 0, POSIX_FADV_DONTNEED);
	fclose(file);
}

static bool
write_snapshot(FILE *file, void *argument)
{
	struct keeper *keeper = argument;

	return snapshot_write(keeper->cache, file, keeper->begun_at, &keeper->stop_saving);
}

static bool
write_seal(FILE *file, void *argument)
{
	struct keeper *keeper = argument;

	return seal_write(keeper->cache, file, keeper->begun_at, meta_now());
}

static bool
save(struct keeper *keeper, const char *name, bool (*write)(FILE *, void *))
{
	if (replace_file_with(keeper->folder, name, write, keeper))
		return true;
	log_warning("cannot save the metadata cache to %s/%s: %s", ESCAPED(keeper->state_dir), name,
		    ERROR_TEXT(errno));
	return false;
}

static void *
run(void *argument)
{
	struct keeper *keeper = argument;
	bool must_save;

	if (!keeper->stop_loading)
		load(keeper);
	restorer_free(keeper->restorer);

	pthread_mutex_lock(&keeper->lock);
	keeper->loaded = true;
	pthread_cond_broadcast(&keeper->changed);
	while (!keeper->must_save && !keeper->must_end)
		pthread_cond_wait(&keeper->changed, &keeper->lock);
	must_save = keeper->must_save;
	pthread_mutex_unlock(&keeper->lock);

	if (must_save) {
		keeper->begun_at = meta_now();
		keeper->saved = save(keeper, SNAPSHOT, write_snapshot);
	}
	keeper->ended = true;
	return NULL;
}

static void
await_loading(struct keeper *keeper)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += LOAD_PATIENCE_S;
	pthread_mutex_lock(&keeper->lock);
	while (!keeper->loaded &&
	       pthread_cond_timedwait(&keeper->changed, &keeper->lock, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&keeper->lock);
}

struct keeper *
keeper_open(const char *state_dir, struct metacache *cache)
{
	struct keeper *keeper = NEW(struct keeper);

	keeper->state_dir = state_dir;
	keeper->folder = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	keeper->cache = cache;
	keeper->restorer = must(restorer_new(cache, meta_now()));
	keeper->stop_loading = !break_seal(keeper);
	pthread_mutex_init(&keeper->lock, NULL);
	pthread_cond_init(&keeper->changed, NULL);
	keeper->thread = thread_start("keeper", run, keeper);
	await_loading(keeper);
	return keeper;
}

bool
keeper_loaded(struct keeper *keeper)
{
	bool loaded;

	pthread_mutex_lock(&keeper->lock);
	loaded = keeper->loaded;
	pthread_mutex_unlock(&keeper->lock);
	return loaded;
}

static void
tell(struct keeper *keeper, bool *order)
{
	pthread_mutex_lock(&keeper->lock);
	*order = true;
	pthread_cond_broadcast(&keeper->changed);
	pthread_mutex_unlock(&keeper->lock);
}

void
keeper_begin_saving(struct keeper *keeper)
{
	keeper->save_deadline = clock_now() + SAVE_LIMIT;
	tell(keeper, &keeper->must_save);
}

bool
keeper_saving(struct keeper *keeper)
{
	int64_t left = keeper->save_deadline - clock_now();

	/* A loading that is not over gets the first third, and the last is for the disk. */
	if (left < SAVE_LIMIT / 3 * 2)
		keeper->stop_loading = true;
	if (left < SAVE_LIMIT / 3)
		keeper->stop_saving = true;
	return !keeper->ended && left > 0;
}

bool
keeper_close(struct keeper *keeper)
{
	keeper->stop_loading = keeper->stop_saving = true;
	tell(keeper, &keeper->must_end);
	if (!thread_join_timeout(keeper->thread)) {
		log_warning("the metadata cache is not saved, as %s is slow",
			    ESCAPED(keeper->state_dir));
		return false;
	}
	if (keeper->saved)
		save(keeper, SEAL, write_seal);
	if (keeper->folder >= 0)
		close(keeper->folder);
	pthread_cond_destroy(&keeper->changed);
	pthread_mutex_destroy(&keeper->lock);
	free(keeper);
	return true;
}
