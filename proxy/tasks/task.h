/*
 * A task is the part of a long-running command that a worker carries out: its paths, its progress
 * and its result. The main thread creates it and passes it to a worker. Until `done` is called, the
 * main thread may use only the atomic fields.
 */
#ifndef PROXY_TASKS_TASK_H
#define PROXY_TASKS_TASK_H

#include <limits.h>
#include <stdatomic.h>
#include <string.h>

#include "nfs/credential.h"
#include "nfs/handle.h"
#include "nfs/path.h"
#include "proxy/blocks/blocks.h"
#include "proxy/core/call_stats.h"
#include "proxy/tasks/rule_paths.h"
#include "proxy/tasks/visited.h"

/* The parts of the daemon on which commands and tasks work. */
struct task_env {
	const struct active_config *active;
	struct meta *meta;
	struct blocks *blocks;
	struct cluster *cluster; /* or NULL */

	/* These are only for the main thread. */
	const struct call_stats *stats;
	struct rule_paths *rule_paths;
};

enum task_kind {
	TASK_LOCATE, /* only finds its targets, whether they are cached or not */
	TASK_REFRESH,
	TASK_DROP,
	TASK_WARM, /* loads only metadata */
	TASK_MEASURE,
	TASK_LOAD,
	TASK_PREFETCH, /* has no command, and one target, which is already found */
};

enum task_target_state {
	TARGET_PENDING,
	TARGET_FOUND,
	TARGET_GONE,
	TARGET_UNCACHED, /* the conf file turns its caching off */
	TARGET_FAILED,
};

enum symlink_error {
	SYMLINK_OK,
	SYMLINK_LOOPS,
	SYMLINK_LEAVES_EXPORT,
};

/* One PATH argument of a command. */
struct task_target {
	struct task *task;
	size_t export;     /* an index into active_config.exports */
	char *path;        /* normalized, and relative to the export's root */
	size_t mount_size; /* the length of the part of `path` that is mounted */
	bool remounted;    /* the mount's saved handle was stale, and has been dropped */
	bool no_ttl;       /* nothing at or below `path` has a ttl */
	bool optional;     /* the task goes on even if this target fails */
	bool added;        /* the daemon has added it, so the result does not mention it */
	uint64_t datasets; /* the mask with which its data is marked */

	/* A file counts once among the targets that have the same scope, and once in the task. */
	unsigned scope;

	enum task_target_state state;
	const char *error;                /* for TARGET_FAILED */
	enum symlink_error symlink_error; /* also for TARGET_FAILED */

	/* These are set once it has been found. */
	char *real_path;      /* `path` with its symbolic links followed */
	struct handle handle; /* the NAS's */
	uint64_t parent_key;  /* of the directory that it was looked up in, or 0 */
	ftype3 type;
	bool has_foreign_link; /* see symlink_walk_has_foreign_link() */

	struct cache_usage size; /* of its regular files, as measured */
	uint64_t cached;         /* the bytes of `size` that are cached */
	uint64_t unreadable;     /* the files and directories that `size` leaves out */
	char *reach;             /* NULL, or the common directory of what its links lead to */

	bool dropped;              /* its metadata has been dropped, and its data is next */
	struct path_digest digest; /* locates a dropped directory in the block cache */
};

/* The space that the measured files need, for each account of the block cache. */
struct space_demand {
	struct cache_usage unpinned[BLOCKS_MAX_ACCOUNTS];
	struct cache_usage missing[BLOCKS_MAX_ACCOUNTS];
};

/* The sum saturates at the largest JSON integer, because sparse files can have any size. */
static inline void
usage_add(struct cache_usage *sum, struct cache_usage more)
{
	sum->files += more.files;
	sum->bytes = more.bytes < INT64_MAX - sum->bytes ? sum->bytes + more.bytes : INT64_MAX;
}

/* Cuts `dir` back until `path` lies at or below it. */
static inline void
shorten_to_common_dir(char *dir, const char *path)
{
	while (*dir != '\0' && path_below(path, dir) == NULL) {
		char *slash = strrchr(dir, '/');

		*(slash != NULL ? slash : dir) = '\0';
	}
}

/* A mount of the daemon, as the sender of a command sees it. Both paths are normalized. */
struct task_mount {
	char *point;
	size_t export;
	char *path; /* relative to the export's root */
};

/* `found` and `done` count files of every type, directories included. */
struct task_progress {
	_Atomic uint64_t found, done;
	_Atomic uint64_t bytes; /* of data that was loaded or already cached */
	atomic_bool counted;    /* `found` is final */
};

/* The files that a warm-up has left out for one kind of cause, and the first of them. */
struct skipped_files {
	uint64_t count;
	const struct task_target *target;
	char path[PATH_MAX]; /* relative to `target` */
	const char *error;
};

/* What a warm-up has left out. */
struct task_skipped {
	struct skipped_files unreadable;
	struct skipped_files broken_links;  /* they lead to nothing, or in a loop */
	struct skipped_files outside_links; /* they lead out of the export */
	uint64_t uncached; /* directories and targets of links whose rule turns caching off */
	uint64_t unkept;   /* directories whose listings the cache did not keep */
	uint64_t changing; /* files that changed too often to be cached */
	bool too_large;    /* the metadata cache filled up */
	bool no_room;      /* the block cache filled up */
};

struct task {
	const struct task_env *env;
	enum task_kind kind;
	enum share_mode share_mode; /* for TASK_LOAD */
	struct credential caller;
	struct task_target *targets;
	size_t target_count;
	struct task_mount *mounts; /* for absolute symbolic links */
	size_t mount_count;

	/*
	 * All targets are found before anything is done to one. The task ends there if it is
	 * `check_only`, and may then be run again. It also ends there, as `refused`, if one is bad.
	 */
	bool check_only, refused;

	struct visited *visited; /* what earlier tasks of the warm-up have reached, or NULL */
	uint64_t spared;         /* the datasets whose files a drop keeps if a link leads to them */

	atomic_bool cancelled;
	struct task_progress progress;
	struct task_skipped skipped;

	/*
	 * These are for TASK_MEASURE. The first two are as in a target, for all of them together.
	 */
	struct cache_usage size;
	uint64_t cached;
	struct space_demand *demand;

	struct prefetch_dir *prefetch_dir; /* for a prefetch, which stays on its worker */

	/* The worker calls this when the task is over, and does not touch it again. */
	void (*done)(struct task *task);
	struct task_run *run; /* private to the worker */
};

static inline const struct export *
target_export(const struct task_target *target)
{
	return &target->task->env->active->exports[target->export];
}

/* Writes the path by which the conf file's rules know `path`, which is in the target's export. */
static inline const char *
target_conf_path(const struct task_target *target, const char *path, char full[2 * PATH_MAX])
{
	snprintf(full, (size_t)2 * PATH_MAX, "/%s/%s", target_export(target)->config->name, path);
	path_normalize(full + 1);
	return full;
}

/* Returns NULL if nothing of the target's export is cached. */
static inline struct meta_export *
target_cache(const struct task_target *target)
{
	return meta_find_export(target->task->env->meta, target_export(target));
}

#endif
