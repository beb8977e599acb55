#include "proxy/meta/meta_persist.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "metacache/snapshot.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/thread.h"
#include "proxy/meta/meta.h"

#define SNAPSHOT_FILE "metadata"
#define SEAL_FILE "metadata.seal"

/* Start-up waits this long for the load, so that a small cache is warm for the first call. */
#define LOAD_WAIT_SECONDS 1

/* Saving may delay the daemon's stop by this much. */
#define SAVE_TIMEOUT (30 * SECOND)

struct meta_persist {
	const char *state_dir;
	int dir_fd;
	struct metacache *cache;
	struct snapshot_reader *reader;

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool loaded, must_save, must_end;
	atomic_bool stop_loading, stop_saving, ended;
	int64_t save_deadline;

	/* These belong to the thread until it has ended. */
	int64_t begun_at;
	bool saved;
};

static FILE *
open_file(const struct meta_persist *persist, const char *name)
{
	int fd = openat(persist->dir_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	return fd >= 0 ? must(fdopen(fd, "r")) : NULL;
}

static void
warn_unusable(const struct meta_persist *persist, const char *name, const char *errmsg)
{
	log_warning("the metadata cache starts cold: cannot use %s/%s: %s",
		    ESCAPED(persist->state_dir), name, errmsg);
}

/*
 * Removes the seal durably before any call is served, so that a run that crashes leaves no seal.
 * Then reads it. Returns false if there is a seal that cannot be used.
 */
static bool
consume_seal(struct meta_persist *persist)
{
	FILE *file = open_file(persist, SEAL_FILE);
	char cause[64];
	const char *errmsg;

	if (file == NULL && errno == ENOENT)
		return true;
	if (file == NULL || unlinkat(persist->dir_fd, SEAL_FILE, 0) != 0 ||
	    fsync(persist->dir_fd) != 0)
		errmsg = strerror_r(errno, cause, sizeof(cause));
	else
		errmsg = snapshot_read_seal(persist->reader, file);
	if (errmsg != NULL)
		warn_unusable(persist, SEAL_FILE, errmsg);
	if (file != NULL)
		fclose(file);
	return errmsg == NULL;
}

static void
load(struct meta_persist *persist)
{
	FILE *file = open_file(persist, SNAPSHOT_FILE);
	const char *errmsg;
	uint64_t files;

	if (file == NULL) {
		if (errno != ENOENT)
			warn_unusable(persist, SNAPSHOT_FILE, ERROR_TEXT(errno));
		return;
	}
	errmsg = snapshot_read(persist->reader, file, &persist->stop_loading);
	files = metacache_stats(persist->cache).files;
	if (errmsg != NULL)
		warn_unusable(persist, SNAPSHOT_FILE, errmsg);
	else
		log_info("the metadata cache is loaded, with %" PRIu64 " file%s", files,
			 plural(files));
	posix_fadvise(fileno(file), 0, 0, POSIX_FADV_DONTNEED);
	fclose(file);
}

static bool
write_snapshot(FILE *file, void *argument)
{
	struct meta_persist *persist = argument;

	return snapshot_write(persist->cache, file, persist->begun_at, &persist->stop_saving);
}

static bool
write_seal(FILE *file, void *argument)
{
	struct meta_persist *persist = argument;

	return snapshot_write_seal(persist->cache, file, persist->begun_at, meta_now());
}

static bool
save(struct meta_persist *persist, const char *name, bool (*write)(FILE *, void *))
{
	if (fs_replace_file_with(persist->dir_fd, name, write, persist))
		return true;
	log_warning("cannot save the metadata cache to %s/%s: %s", ESCAPED(persist->state_dir),
		    name, ERROR_TEXT(errno));
	return false;
}

/* The thread loads the cache, sleeps until the daemon stops, and then saves the snapshot. */
static void *
run(void *argument)
{
	struct meta_persist *persist = argument;
	bool must_save;

	if (!persist->stop_loading)
		load(persist);
	snapshot_reader_free(persist->reader);

	pthread_mutex_lock(&persist->lock);
	persist->loaded = true;
	pthread_cond_broadcast(&persist->changed);
	while (!persist->must_save && !persist->must_end)
		pthread_cond_wait(&persist->changed, &persist->lock);
	must_save = persist->must_save;
	pthread_mutex_unlock(&persist->lock);

	if (must_save) {
		persist->begun_at = meta_now();
		persist->saved = save(persist, SNAPSHOT_FILE, write_snapshot);
	}
	persist->ended = true;
	return NULL;
}

static void
wait_for_load(struct meta_persist *persist)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += LOAD_WAIT_SECONDS;
	pthread_mutex_lock(&persist->lock);
	while (!persist->loaded &&
	       pthread_cond_timedwait(&persist->changed, &persist->lock, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&persist->lock);
}

struct meta_persist *
meta_persist_open(const char *state_dir, struct metacache *cache)
{
	struct meta_persist *persist = NEW(struct meta_persist);

	persist->state_dir = state_dir;
	persist->dir_fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	persist->cache = cache;
	persist->reader = must(snapshot_reader_new(cache, meta_now()));
	persist->stop_loading = !consume_seal(persist);
	pthread_mutex_init(&persist->lock, NULL);
	pthread_cond_init(&persist->changed, NULL);
	persist->thread = thread_start("metadata", run, persist);
	wait_for_load(persist);
	return persist;
}

bool
meta_persist_loaded(struct meta_persist *persist)
{
	bool loaded;

	pthread_mutex_lock(&persist->lock);
	loaded = persist->loaded;
	pthread_mutex_unlock(&persist->lock);
	return loaded;
}

static void
set_flag(struct meta_persist *persist, bool *flag)
{
	pthread_mutex_lock(&persist->lock);
	*flag = true;
	pthread_cond_broadcast(&persist->changed);
	pthread_mutex_unlock(&persist->lock);
}

void
meta_persist_begin_saving(struct meta_persist *persist)
{
	persist->save_deadline = clock_now() + SAVE_TIMEOUT;
	set_flag(persist, &persist->must_save);
}

bool
meta_persist_saving(struct meta_persist *persist)
{
	int64_t left = persist->save_deadline - clock_now();

	/*
	 * An unfinished load may use the first third of SAVE_TIMEOUT. The last third is for syncing
	 * the file.
	 */
	if (left < SAVE_TIMEOUT / 3 * 2)
		persist->stop_loading = true;
	if (left < SAVE_TIMEOUT / 3)
		persist->stop_saving = true;
	return !persist->ended && left > 0;
}

bool
meta_persist_close(struct meta_persist *persist)
{
	persist->stop_loading = persist->stop_saving = true;
	set_flag(persist, &persist->must_end);
	if (!thread_join_timeout(persist->thread)) {
		log_warning("cannot save the metadata cache: I/O on %s timed out",
			    ESCAPED(persist->state_dir));
		return false;
	}
	if (persist->saved)
		save(persist, SEAL_FILE, write_seal);
	if (persist->dir_fd >= 0)
		close(persist->dir_fd);
	pthread_cond_destroy(&persist->changed);
	pthread_mutex_destroy(&persist->lock);
	free(persist);
	return true;
}
