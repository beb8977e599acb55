#include "proxy/meta/meta.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "metacache/snapshot.h"
#include "nfs/path.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/thread.h"
#include "proxy/meta/meta_stage.h"

#define SNAPSHOT_FILE "metadata"
#define SEAL_FILE "metadata.seal"

/* Start-up waits this long for the load, so that a small cache is warm for the first call. */
#define LOAD_WAIT_SECONDS 1

/* Saving may delay the daemon's stop by this much. */
#define SAVE_TIMEOUT (30 * SECOND)

/* Status warns for this long after something did not fit in the cache. */
#define FULL_WINDOW (10 * MINUTE)

/* Freeing millions of inodes one by one would only delay the restart. */
#define MAX_FILES_TO_FREE 100000

_Static_assert(CONFIG_FOREVER == META_FOREVER && SECOND == META_SECOND,
	       "the conf file and the cache must use the same time unit");

struct meta {
	struct metacache *cache;
	struct inflight_table *inflight;
	const struct export *exports;
	struct meta_export *meta_exports[CONFIG_MAX_EXPORTS];
	_Atomic(struct meta_counters *) counters; /* one for each stage */

	const char *state_dir;
	int dir_fd;
	pthread_t thread;
	sem_t load_done, stopping;
	atomic_bool loaded, must_save, stop_loading, stop_saving, ended;
	int64_t save_deadline;

	/* These belong to the thread until it has ended. */
	struct snapshot_reader *reader;
	int64_t begun_at;
	bool saved;
};

/* What meta_close() does not free stays reachable from here, for the sake of leak checkers. */
static struct meta *volatile unfreed;

/* Gives the cache the rules of one export, and adds the export if any part of it is cached. */
static void
configure_export(struct meta *meta, const struct config *config, size_t index)
{
	const struct config_export *export = &config->exports[index];
	struct subtree_rule *rules = must(calloc(config->rule_count + 1, sizeof(*rules)));
	struct meta_policy policy = { export->cache, export->ttl, export->dir_ttl };
	struct meta_export **meta_export = &meta->meta_exports[index];
	bool cached = export->cache;
	size_t count = 0;

	for (size_t at = 0; at < config->rule_count; at++) {
		const struct config_rule *rule = &config->rules[at];

		if (rule->export != index)
			continue;
		rules[count++] = (struct subtree_rule){ path_below(rule->path, export->name),
							{ rule->cache, rule->ttl, rule->dir_ttl } };
		cached |= rule->cache;
	}
	if (*meta_export != NULL) {
		if (!metacache_set_rules(*meta_export, policy, rules, count, meta_now()))
			must(NULL);
	} else if (cached) {
		*meta_export = must(metacache_add_export(meta->cache, meta->exports[index].id,
							 meta->exports[index].clock, policy, rules,
							 count));
		meta_note_root(&meta->exports[index], *meta_export);
	}
	free(rules);
}

void
meta_update(struct meta *meta, const struct config *config, uint64_t limit)
{
	metacache_set_limit(meta->cache, limit);
	for (size_t i = 0; i < config->export_count; i++)
		configure_export(meta, config, i);
}

static FILE *
open_file(const struct meta *meta, const char *name)
{
	int fd = openat(meta->dir_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	return fd >= 0 ? must(fdopen(fd, "r")) : NULL;
}

static void
warn_unusable(const struct meta *meta, const char *name, const char *errmsg)
{
	log_warning("the metadata cache starts cold: cannot use %s/%s: %s",
		    ESCAPED(meta->state_dir), name, errmsg);
}

/*
 * Removes the seal durably before any call is served, so that a run that crashes leaves no seal.
 * Then reads it. Returns false if there is a seal that cannot be used.
 */
static bool
consume_seal(struct meta *meta)
{
	FILE *file = open_file(meta, SEAL_FILE);
	char cause[64];
	const char *errmsg;

	if (file == NULL && errno == ENOENT)
		return true;
	if (file == NULL || unlinkat(meta->dir_fd, SEAL_FILE, 0) != 0 || fsync(meta->dir_fd) != 0)
		errmsg = strerror_r(errno, cause, sizeof(cause));
	else
		errmsg = snapshot_read_seal(meta->reader, file);
	if (errmsg != NULL)
		warn_unusable(meta, SEAL_FILE, errmsg);
	if (file != NULL)
		fclose(file);
	return errmsg == NULL;
}

static void
load(struct meta *meta)
{
	FILE *file = open_file(meta, SNAPSHOT_FILE);
	const char *errmsg;
	uint64_t files;

	if (file == NULL) {
		if (errno != ENOENT)
			warn_unusable(meta, SNAPSHOT_FILE, ERROR_TEXT(errno));
		return;
	}
	errmsg = snapshot_read(meta->reader, file, &meta->stop_loading);
	files = metacache_stats(meta->cache).files;
	if (errmsg != NULL)
		warn_unusable(meta, SNAPSHOT_FILE, errmsg);
	else
		log_info("the metadata cache is loaded, with %" PRIu64 " file%s", files,
			 plural(files));
	posix_fadvise(fileno(file), 0, 0, POSIX_FADV_DONTNEED);
	fclose(file);
}

static bool
write_snapshot(FILE *file, void *argument)
{
	struct meta *meta = argument;

	return snapshot_write(meta->cache, file, meta->begun_at, &meta->stop_saving);
}

static bool
write_seal(FILE *file, void *argument)
{
	struct meta *meta = argument;

	return snapshot_write_seal(meta->cache, file, meta->begun_at, meta_now());
}

static bool
save(struct meta *meta, const char *name, bool (*write)(FILE *, void *))
{
	if (fs_replace_file_with(meta->dir_fd, name, write, meta))
		return true;
	log_warning("cannot save the metadata cache to %s/%s: %s", ESCAPED(meta->state_dir), name,
		    ERROR_TEXT(errno));
	return false;
}

/* The thread loads the cache, sleeps until the daemon stops, and then saves the snapshot. */
static void *
load_and_save(void *argument)
{
	struct meta *meta = argument;

	if (!meta->stop_loading)
		load(meta);
	snapshot_reader_free(meta->reader);
	meta->loaded = true;
	sem_post(&meta->load_done);

	TEMP_FAILURE_RETRY(sem_wait(&meta->stopping));
	if (meta->must_save) {
		meta->begun_at = meta_now();
		meta->saved = save(meta, SNAPSHOT_FILE, write_snapshot);
	}
	meta->ended = true;
	return NULL;
}

bool
meta_loaded(const struct meta *meta)
{
	return meta->loaded;
}

struct meta *
meta_open(const struct config *config, struct export *exports, uint64_t limit)
{
	struct meta *meta = NEW(struct meta);
	struct timespec deadline;

	meta_clock_init();
	meta->cache = must(metacache_new(limit));
	meta->inflight = inflight_new();
	meta->exports = exports;
	meta_update(meta, config, limit);

	meta->state_dir = config->state_dir;
	meta->dir_fd = open(meta->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	meta->reader = must(snapshot_reader_new(meta->cache, meta_now()));
	meta->stop_loading = !consume_seal(meta);
	sem_init(&meta->load_done, 0, 0);
	sem_init(&meta->stopping, 0, 0);
	meta->thread = thread_start("metadata", load_and_save, meta);

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += LOAD_WAIT_SECONDS;
	TEMP_FAILURE_RETRY(sem_timedwait(&meta->load_done, &deadline));
	return meta;
}

void
meta_begin_saving(struct meta *meta)
{
	meta->save_deadline = clock_now() + SAVE_TIMEOUT;
	meta->must_save = true;
	sem_post(&meta->stopping);
}

bool
meta_saving(struct meta *meta)
{
	int64_t left = meta->save_deadline - clock_now();

	/* An unfinished load may use the first third of the time. The last is for fsync(). */
	if (left < SAVE_TIMEOUT / 3 * 2)
		meta->stop_loading = true;
	if (left < SAVE_TIMEOUT / 3)
		meta->stop_saving = true;
	return !meta->ended && left > 0;
}

void
meta_close(struct meta *meta)
{
	unfreed = meta;
	meta->stop_loading = meta->stop_saving = true;
	sem_post(&meta->stopping);
	if (!thread_join_timeout(meta->thread)) {
		log_warning("cannot save the metadata cache: I/O on %s timed out",
			    ESCAPED(meta->state_dir));
		return;
	}
	if (meta->saved)
		save(meta, SEAL_FILE, write_seal);
	if (meta->dir_fd >= 0)
		close(meta->dir_fd);
	if (metacache_stats(meta->cache).files > MAX_FILES_TO_FREE)
		return;
	metacache_free(meta->cache);
	for (struct meta_counters *counters = meta->counters, *next; counters != NULL;
	     counters = next) {
		next = counters->next;
		free(counters);
	}
	inflight_free(meta->inflight);
	sem_destroy(&meta->load_done);
	sem_destroy(&meta->stopping);
	free(meta);
}

struct stage *
meta_add_stage(struct meta *meta, const struct export *export, bool imports,
	       struct mailbox *mailbox, struct stage *next)
{
	struct meta_export *meta_export = meta_find_export(meta, export);
	struct meta_counters *counters;

	if (meta_export == NULL)
		return next;
	counters = must(aligned_alloc(_Alignof(struct meta_counters), sizeof(*counters)));
	*counters = (struct meta_counters){ .next = meta->counters };
	meta->counters = counters;
	return meta_stage_new((struct meta_stage_params){ export, meta_export, meta->inflight,
							  counters, imports },
			      mailbox, next);
}

struct meta_stats
meta_stats(const struct meta *meta)
{
	struct metacache_stats cache = metacache_stats(meta->cache);
	struct meta_stats stats = { .files = cache.files,
				    .bytes = cache.bytes,
				    .limit = cache.limit,
				    .recently_full = meta_now() - cache.full_at < FULL_WINDOW };

	for (const struct meta_counters *counters = meta->counters; counters != NULL;
	     counters = counters->next) {
		stats.hits += counters->hits;
		stats.misses += counters->misses;
	}
	return stats;
}

struct meta_export *
meta_find_export(const struct meta *meta, const struct export *export)
{
	return meta->meta_exports[export - meta->exports];
}

struct metacache *
meta_cache(const struct meta *meta)
{
	return meta->cache;
}
