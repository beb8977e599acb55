/*
 * Works out where a symbolic link leads, as a program on this host would see it. It sends no calls,
 * but says which name to look up next. Unlike path_walk.h, it knows where the export is mounted, so
 * it can follow an absolute link such as /mnt/train/blobs/1. It also remembers the directories that
 * it has passed, so that a million links into one tree cost one LOOKUP each. Only the thread of the
 * worker that runs the task may call this.
 */
#ifndef PROXY_TASKS_LINK_WALK_H
#define PROXY_TASKS_LINK_WALK_H

#include "proxy/tasks/task.h"

#define LINK_WALK_KNOWN_DIRS 1024

enum link_walk_step {
	LINK_WALK_LOOKUP,    /* look up `name` in `handle`, and call link_walk_found() */
	LINK_WALK_READLINK,  /* read the link that was just found, and call link_walk_follow() */
	LINK_WALK_DONE,      /* `path`, `handle` and `type` are the result */
	LINK_WALK_UNMOUNTED, /* have mountd mount the export of `path`, and call link_walk_start()
			      */
	LINK_WALK_NOT_DIR,   /* the path goes on below a file */
	LINK_WALK_LOOP,
	LINK_WALK_OUTSIDE, /* it leads out of the export */
	LINK_WALK_TOO_LONG,
};

/* The directories that walks have passed, by a hash of their path. A zeroed struct has none. */
struct link_walk_dirs {
	struct known_dir {
		uint64_t key;
		struct handle handle;
		uint32_t owner;
	} dirs[LINK_WALK_KNOWN_DIRS];
};

struct link_walk {
	const struct task_target *target; /* gives the export, and the task's mounts */
	struct link_walk_dirs *known;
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
 * none above it, go on with link_walk_follow(). Otherwise go on with link_walk_start().
 */
struct link_walk *link_walk_new(const struct task_target *target, struct link_walk_dirs *known,
				const char *path);

enum link_walk_step link_walk_start(struct link_walk *walk);
enum link_walk_step link_walk_found(struct link_walk *walk, const struct handle *handle,
				    const fattr3 *attributes);
enum link_walk_step link_walk_follow(struct link_walk *walk, const char *link_text);

/* Returns whether a finished walk has found a link of a user who does not own what it leads to. */
bool link_walk_has_foreign_link(const struct link_walk *walk);

#endif
