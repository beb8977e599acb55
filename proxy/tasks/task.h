/*
 * A command that takes a while: what was asked, and what has come of it. The main thread makes it
 * and lends it to a worker. Until it is handed back, the main thread touches only its atomics.
 */
#ifndef PROXY_TASKS_TASK_H
#define PROXY_TASKS_TASK_H

#include <limits.h>
#include <stdatomic.h>

#include "nfs/credential.h"
#include "nfs/handle.h"
#include "proxy/blocks/blocks.h"

enum task_kind {
	TASK_REFRESH,
	TASK_DROP,
	TASK_WARM, /* the metadata alone */
	TASK_MEASURE,
	TASK_LOAD,
};

enum task_target_state {
	TARGET_PENDING,
	TARGET_FOUND,
	TARGET_GONE,
	TARGET_UNCACHED, /* by the conf file */
	TARGET_FAILED,
};

/* One PATH of the command. */
struct task_target {
	struct task *task;
	size_t export;     /* its index */
	char *path;        /* normal, from the export's root */
	size_t mount_size; /* the bytes of `path` that name what is mounted */
	bool remounted;    /* the handle that was known for that has turned out stale */
	bool no_ttl;
	uint64_t datasets; /* that its data is loaded for */

	enum task_target_state state;
	const char *error;    /* of TARGET_FAILED */
	struct handle handle; /* the NAS's, for TARGET_FOUND */
	ftype3 type;

	struct cache_usage size; /* of its regular files, as measured */
	uint64_t cached;         /* bytes of those */

	bool dropped;              /* its metadata is, and its data is to follow */
	struct path_digest digest; /* then, unless it is a file */
};

/* The room that the measured files need, by account. */
struct space_demand {
	struct cache_usage unpinned[BLOCKS_MAX_ACCOUNTS];
	struct cache_usage missing[BLOCKS_MAX_ACCOUNTS];
};

/* The sum stays within what JSON can hold, whatever sizes sparse files claim. */
static inline void
usage_add(struct cache_usage *sum, struct cache_usage more)
{
	sum->files += more.files;
	sum->bytes = more.bytes < INT64_MAX - sum->bytes ? sum->bytes + more.bytes : INT64_MAX;
}

/* Files of every type count, and so do directories. */
struct task_progress {
	_Atomic uint64_t found, done;
	_Atomic uint64_t bytes; /* of data, loaded or found cached */
	atomic_bool counted;    /* `found` is the total */
};

/* What a warm-up has left out. */
struct task_skipped {
	uint64_t unreadable;
	uint64_t uncached; /* directories, by a rule */
	uint64_t unkept;   /* directories whose listings the cache did not take */
	uint64_t changing; /* files whose data it did not take */
	bool too_large;    /* for the metadata cache */
	bool no_room;      /* in the block cache */

	/* The first that was unreadable. */
	const struct task_target *target;
	char path[PATH_MAX]; /* from there */
	const char *error;
};

struct task {
	enum task_kind kind;
	enum share_mode share_mode; /* of a load */
	struct credential caller;
	struct task_target *targets;
	size_t target_count;

	atomic_bool cancelled;
	struct task_progress progress;
	struct task_skipped skipped;
	struct space_demand *demand;       /* of a measure */
	struct prefetch_dir *prefetch_dir; /* of a prefetch, which never leaves its worker */

	/* Hands it back, on the worker's thread. */
	void (*done)(struct task *task);
	struct task_run *run; /* the worker's */
};

#endif
