/*
 * A task is the part of a long-running command that a worker carries out: its paths, its progress
 * and its result. The main thread creates it and passes it to a worker. Until `done` is called, the
 * main thread may use only the atomic fields.
 */
#ifndef PROXY_TASKS_TASK_H
#define PROXY_TASKS_TASK_H

#include <limits.h>
#include <stdatomic.h>

#include "nfs/credential.h"
#include "nfs/handle.h"
#include "proxy/blocks/blocks.h"

/* The parts of the daemon on which commands and tasks work. */
struct task_env {
	const struct active_config *active;
	struct meta *meta;
	struct blocks *blocks;
	struct cluster *cluster; /* or NULL */
};

enum task_kind {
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

/* One PATH argument of a command. */
struct task_target {
	struct task *task;
	size_t export;     /* an index into active_config.exports */
	char *path;        /* normalized, and relative to the export's root */
	size_t mount_size; /* the length of the part of `path` that is mounted */
	bool remounted;    /* the mount's saved handle was stale, and has been dropped */
	bool no_ttl;       /* nothing at or below `path` has a ttl */
	uint64_t datasets; /* the mask with which its data is marked */

	enum task_target_state state;
	const char *error;    /* for TARGET_FAILED */
	struct handle handle; /* the NAS's, for TARGET_FOUND */
	ftype3 type;

	struct cache_usage size; /* of its regular files, as measured */
	uint64_t cached;         /* the bytes of `size` that are cached */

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

/* `found` and `done` count files of every type, directories included. */
struct task_progress {
	_Atomic uint64_t found, done;
	_Atomic uint64_t bytes; /* of data that was loaded or already cached */
	atomic_bool counted;    /* `found` is final */
};

/* What a warm-up has left out. */
struct task_skipped {
	uint64_t unreadable;
	uint64_t uncached; /* directories whose rule turns caching off */
	uint64_t unkept;   /* directories whose listings the cache did not keep */
	uint64_t changing; /* files that changed too often to be cached */
	bool too_large;    /* the metadata cache filled up */
	bool no_room;      /* the block cache filled up */

	/* These describe the first unreadable file. */
	const struct task_target *target;
	char path[PATH_MAX]; /* relative to `target` */
	const char *error;
};

struct task {
	const struct task_env *env;
	enum task_kind kind;
	enum share_mode share_mode; /* for TASK_LOAD */
	struct credential caller;
	struct task_target *targets;
	size_t target_count;

	atomic_bool cancelled;
	struct task_progress progress;
	struct task_skipped skipped;
	struct space_demand *demand;       /* for TASK_MEASURE */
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

/* Returns NULL if nothing of the target's export is cached. */
static inline struct meta_export *
target_cache(const struct task_target *target)
{
	return meta_find_export(target->task->env->meta, target_export(target));
}

#endif
