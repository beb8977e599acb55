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

enum task_kind {
	TASK_REFRESH,
	TASK_DROP,
	TASK_WARM,
};

enum target_state {
	TARGET_PENDING,
	TARGET_FOUND,
	TARGET_GONE,
	TARGET_UNCACHED, /* by the conf file */
	TARGET_FAILED,
};

/* One PATH of the command. */
struct target {
	struct task *task;
	size_t export; /* its index */
	char *path;    /* normal, from the export's root */
	bool no_ttl;

	enum target_state state;
	const char *cause;    /* of TARGET_FAILED */
	struct handle handle; /* the NAS's, for TARGET_FOUND */
	ftype3 type;
};

/* Files of every type count, and so do directories. */
struct progress {
	_Atomic uint64_t found, done;
	atomic_bool counted; /* `found` is the total */
};

/* What a warm-up has left out. */
struct shortfall {
	uint64_t unreadable;
	uint64_t uncached; /* directories, by a rule */
	uint64_t unkept;   /* directories whose listings the cache did not take */
	bool too_large;

	/* The first that was unreadable. */
	const struct target *target;
	char path[PATH_MAX]; /* from there */
	const char *cause;
};

struct task {
	enum task_kind kind;
	struct credential caller;
	struct target *targets;
	size_t target_count;

	atomic_bool cancelled;
	struct progress progress;
	struct shortfall shortfall;

	/* Hands it back, on the worker's thread. */
	void (*ended)(struct task *task);
	struct run *run; /* the worker's */
};

#endif
