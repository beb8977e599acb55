/*
 * Finds the handle of a path in an export with LOOKUP calls, following symbolic links. The calls go
 * through the export's stages with the caller's credential. A prefix has no root, so there a walk
 * begins at the NAS's export that contains the path, and asks mountd for it if it is not mounted.
 * Only the worker's thread may call these functions.
 */
#ifndef PROXY_FRONT_PATH_WALK_H
#define PROXY_FRONT_PATH_WALK_H

#include "proxy/front/front.h"
#include "proxy/state/mounted_paths.h"

struct path_walk_result {
	mountstat3 status;
	const char *errmsg;   /* the cause of a failure */
	bool leaves_export;   /* a symbolic link or ".." leads out of the export */
	bool stale;           /* the handle at which the walk began is stale */
	bool leaves_mounted;  /* `path` lies in another export; see `only_from_mounted` */
	bool above_exports;   /* the path is a prefix of the NAS's exports, and lies in none */
	struct handle handle; /* the NAS's handle */
	ftype3 type;
	const char *path; /* or NULL; the path with the followed symbolic links expanded */
};

struct path_walk_options {
	bool bypass_cache; /* as in struct request */

	/* Unless NULL, paths at or below this are walked from its handle, not from the root. */
	const struct mounted_path *mounted;

	/* Below a prefix, the walk fails if it leaves `mounted`, and never asks mountd. */
	bool only_from_mounted;

	/*
	 * A path with `above_exports` succeeds. Its handle is for the metadata cache only, and must
	 * not be sent to the NAS.
	 */
	bool allow_above_exports;

	/* Unless NULL, this is called for each directory in which a LOOKUP succeeds or gets NOENT.
	 */
	void (*visit_dir)(void *context, const struct handle *dir);
};

/* `result` is NULL if the walk was dropped. A client that still needs it will retransmit. */
typedef void path_walk_callback(void *context, const struct path_walk_result *result);

/*
 * `path` is relative to the export's root, and normalized except that it may contain "..". `done`
 * may be called before this returns.
 */
void path_walk_start(struct front *front, struct front_export *front_export, const char *path,
		     const struct credential *caller, struct path_walk_options options,
		     path_walk_callback *done, void *context);

/* Restarts the waiting walks, or drops those that are too old. A `now` of INT64_MAX drops all. */
void path_walk_tick(struct front *front, int64_t now);

#endif
