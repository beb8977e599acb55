/* Finds the handle of a path in an export by LOOKUP, following symbolic links. Worker's thread. */
#ifndef PROXY_FRONT_PATH_WALK_H
#define PROXY_FRONT_PATH_WALK_H

#include "proxy/front/front.h"
#include "proxy/state/mounted_paths.h"

struct path_walk_result {
	mountstat3 status;
	const char *errmsg;   /* of a failure */
	bool leaves_export;   /* that is a symbolic link or ".." that leaves the export */
	bool stale;           /* the handle from which it began is */
	struct handle handle; /* the NAS's */
	ftype3 type;
	const char *path; /* or NULL; with the targets of the symbolic links that were followed */
};

struct path_walk_options {
	bool bypass_cache; /* as in struct request */

	/* Unless NULL, paths at and below this one are walked from its handle, not from the root.
	 */
	const struct mounted_path *mounted;

	/* Unless NULL, is told of each directory in which a name is looked up. */
	void (*visit_dir)(void *context, const struct handle *directory);
};

/* The result is NULL if the walk was dropped; a client that still cares asks again. */
typedef void path_walk_callback(void *context, const struct path_walk_result *result);

/* The path is normal but for "..", and relative to the export's root. */
void path_walk_start(struct front *front, struct front_export *front_export, const char *path,
		     const struct credential *caller, struct path_walk_options options,
		     path_walk_callback *done, void *context);

void path_walk_tick(struct front *front, int64_t now);
void path_walk_cancel_all(struct front *front);

#endif
