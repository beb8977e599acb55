/*
 * Runs a series of calls to the NAS's mountd, and of NFS calls between them, on behalf of one MNT
 * call or one command. This module chooses the link, bounds the number of tasks and connections,
 * and handles timeouts and retries. mount_resolve.c decides which calls to send.
 *
 * A task is a chain of steps. Each step either sends one call and names the step that handles the
 * reply, or retries or finishes the task. The step must not use the task after that, because the
 * task may have been freed. Paths are relative to the export's root.
 *
 * Only the worker's thread may call these functions.
 */
#ifndef PROXY_FRONT_MOUNT_TASK_H
#define PROXY_FRONT_MOUNT_TASK_H

#include "proxy/front/path_walk.h"

#define MOUNT_PATH_SIZE (CONFIG_MAX_PATH + 1)

struct mount_task;
typedef void mount_step(struct mount_task *task);

struct mount_task_ops {
	/* Begins an attempt. It is called at the start and after each retry. */
	mount_step *start;

	/* Is called instead of the next step when mountd has not answered a MNT call. */
	void (*mountd_failed)(struct mount_task *task, const char *errmsg);

	/*
	 * Unless NULL, is called on each tick once the task is older than link_timeout. Returns
	 * true if it has finished or retried the task.
	 */
	bool (*overdue)(struct mount_task *task);
};

enum mount_wait {
	MOUNT_WAIT_RETRY,
	MOUNT_WAIT_MNT,
	MOUNT_WAIT_EXPORT,
	MOUNT_WAIT_OTHERS_EXPORT, /* for the EXPORT call of another task */
	MOUNT_WAIT_STAGES,        /* for an NFS call, a path walk or a node check */
};

/* A task is freed with free(), so it must be the first member of its owner's struct. */
struct mount_task {
	/* The owner sets these before mount_task_start(). */
	const struct mount_task_ops *ops;
	bool (*is_wanted)(void *context);
	path_walk_callback *done;
	void *context;

	TAILQ_ENTRY(mount_task) entry;
	struct front *front;
	struct front_export *front_export;
	struct export *export;
	char requested_path[MOUNT_PATH_SIZE];

	enum mount_wait wait;
	mount_step *next;
	int64_t started_at, retry_at, backoff;
	int64_t recheck_since; /* only links that were checked since this time may be used */
	unsigned failures;     /* calls that mountd did not answer; selects the next link */
	int64_t list_since;    /* the export list must be from this time or later */
	bool mountd_answered;  /* in this attempt */
	struct link *link;
	struct mountd *mountd; /* or NULL */

	/* These hold the latest reply of each kind. */
	mountstat3 mnt_status;
	struct handle mnt_handle;
	struct request request; /* also holds the caller's credential */

	struct node_check {
		unsigned pending, replies;
		nfsstat3 status; /* this and the ids are from the latest reply */
		uint64_t fsid, fileid;
		bool differ, stopped;
	} node_check;
};

/* Takes ownership of `task`. If it is dropped, which may happen at once, the result is NULL. */
void mount_task_start(struct mount_task *task, struct front *front,
		      struct front_export *front_export, const char *path,
		      const struct credential *caller);

/* Both call task->done and free the task. */
void mount_task_finish(struct mount_task *task, const struct path_walk_result *result);
void mount_task_fail(struct mount_task *task, mountstat3 status, const char *errmsg);

/* Closes the connection to mountd, and calls ops->start again on the next tick. */
void mount_task_retry(struct mount_task *task);

/* Does the same after a delay that doubles each time. */
void mount_task_back_off(struct mount_task *task);

/*
 * Connects to mountd on one of the best links, and returns false if no link is usable. With
 * `wait_if_only_link`, a mountd to which there is no alternative gets the longest timeout at once.
 */
bool mount_task_connect(struct mount_task *task, bool wait_if_only_link);

/* Sends MNT for `subpath` below `path`. Either may be empty. */
void mount_task_send_mnt(struct mount_task *task, const char *path, const char *subpath,
			 mount_step *next);

/*
 * Returns whether front_export has an export list, or a failure to get it, from `since` or later.
 */
bool mount_task_has_export_list(const struct mount_task *task, int64_t since);

/*
 * Sends EXPORT, unless mount_task_has_export_list() is true. A worker's tasks share one such call.
 * `next` runs even if it fails, and front_export then keeps the list that it had.
 */
void mount_task_get_export_list(struct mount_task *task, int64_t since, mount_step *next);

/* Sends GETATTR or READDIRPLUS, bypassing the caches. `handle` must last until `next` runs. */
void mount_task_send_nfs(struct mount_task *task, unsigned proc, const struct handle *handle,
			 mount_step *next);

/*
 * Checks that `handle` is the same directory on every node that is up, since calls go to all nodes,
 * and sets node_check.differ if not. A node may lack a nested export, or have exported the path
 * before its disk was mounted. `handle` must last until `next` runs.
 */
void mount_task_check_nodes(struct mount_task *task, const struct handle *handle, mount_step *next);

/* Writes the NAS's path for `subpath` below `path`. Returns false if it is too long for MNT. */
bool mount_task_nas_path(const struct mount_task *task, const char *path, const char *subpath,
			 char nas_path[MOUNT_PATH_SIZE]);

/*
 * Finds the base of `path`, which is the innermost export in the NAS's list that contains it.
 * Returns NULL if there is no base at or below our export's root. The result lasts for one step.
 */
const char *mount_task_find_base(const struct mount_task *task, const char *path);

/* Returns the first of the `*count` listed exports below `path`, as paths of the NAS. */
char *const *mount_task_exports_below(const struct mount_task *task, const char *path,
				      size_t *count);

/* Adds a path to the export's mounted paths; see mounted_paths_put(). */
void mount_task_record(struct mount_task *task, const struct mounted_path *mounted,
		       bool for_client);

/*
 * Retries and times out tasks. A `now` of INT64_MAX drops all but those in MOUNT_WAIT_STAGES, which
 * end when the stages are destroyed.
 */
void mount_task_tick(struct front *front, int64_t now);

#endif
