/*
 * Works out where a symbolic link leads, as a program on this host would see it. It sends no calls,
 * but says which name to look up next. Unlike path_walk.h, it knows where the export is mounted, so
 * it can follow an absolute link such as /mnt/train/blobs/1. It also remembers the directories that
 * it has passed, so that a million links into one tree cost one LOOKUP each. Only the thread of the
 * worker that runs the task may call this.
 */
#ifndef PROXY_TASKS_SYMLINK_WALK_H
#define PROXY_TASKS_SYMLINK_WALK_H

#include "proxy/tasks/task.h"

#define SYMLINK_WALK_KNOWN_DIRS 1024

enum symlink_walk_step {
	SYMLINK_WALK_LOOKUP,    /* look up `name` in `handle`; then symlink_walk_found() */
	SYMLINK_WALK_READLINK,  /* read that link; then symlink_walk_follow() */
	SYMLINK_WALK_DONE,      /* `path`, `handle` and `type` are the result */
	SYMLINK_WALK_UNMOUNTED, /* ask mountd for `path`, and start again */
	SYMLINK_WALK_NOT_DIR,   /* the path goes on below a file */
	SYMLINK_WALK_LOOP,
	SYMLINK_WALK_OUTSIDE, /* it leads out of the export */
	SYMLINK_WALK_TOO_LONG,
};

/* The directories that walks have passed, by a hash of their path. A zeroed struct has none. */
struct symlink_walk_dirs {
	struct known_dir {
		uint64_t key;
		struct handle handle;
		uint32_t owner;
	} dirs[SYMLINK_WALK_KNOWN_DIRS];
};

struct symlink_walk {
	const struct task_target *target; /* gives the export, and the task's mounts */
	struct symlink_walk_dirs *known;
	unsigned links_followed;
	uint32_t link_owner; /* of a link that was found and is not root's; else 0 */
	bool several_owners; /* of such links */
	bool asked_mountd;   /* for `path` as it is now */

	char path[PATH_MAX];  /* relative to the export's root */
	size_t walked;        /* the bytes of `path` that lead to `handle`, with the slash */
	struct handle handle; /* the NAS's */
	ftype3 type;
	uint32_t owner;      /* of `handle`; the root of an export counts as root's */
	char name[PATH_MAX]; /* the next component of `path` */
};

/*
 * Returns a walk of `path`, which the caller frees. If `path` is known to be a symbolic link with
 * none above it, go on with symlink_walk_follow(). Otherwise go on with symlink_walk_start().
 */
struct symlink_walk *symlink_walk_new(const struct task_target *target,
				      struct symlink_walk_dirs *known, const char *path);

enum symlink_walk_step symlink_walk_start(struct symlink_walk *walk);
enum symlink_walk_step symlink_walk_found(struct symlink_walk *walk, const struct handle *handle,
					  const fattr3 *attributes);
enum symlink_walk_step symlink_walk_follow(struct symlink_walk *walk, const char *link_text);

/* Returns whether a finished walk has found a link of a user who does not own what it leads to. */
bool symlink_walk_has_foreign_link(const struct symlink_walk *walk);

#endif
