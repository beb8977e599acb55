/* Finds the handle of a path in an export by LOOKUP, following symbolic links. Worker's thread. */
#ifndef PROXY_FRONT_WALK_H
#define PROXY_FRONT_WALK_H

#include "proxy/front/front.h"
#include "proxy/state/mounted_paths.h"

struct walk_result {
	mountstat3 status;
	const char *cause;    /* of a failure */
	bool leads_out;       /* that is a symbolic link or ".." that leaves the export */
	bool stale;           /* the handle from which it began is */
	struct handle handle; /* the NAS's */
	ftype3 type;
	const char *path; /* or NULL; with the targets of the symbolic links that were followed */
};

struct walk_options {
	bool fresh; /* as in struct request */

	/* Unless NULL, paths at and below this one are walked from its handle, not from the root.
	 */
	const struct mounted *mounted;

	/* Unless NULL, is told of each directory in which a name is looked up. */
	void (*passing)(void *context, const struct handle *directory);
};

/* The result is NULL if the walk was dropped; a client that still cares asks again. */
typedef void walk_callback(void *context, const struct walk_result *result);

/* The path is normal but for "..", and relative to the export's root. */
void walk_start(struct front *front, struct gate *gate, const char *path,
		const struct credential *caller, struct walk_options options, walk_callback *done,
		void *context);

void walks_tick(struct front *front, int64_t now);
void walks_cancel(struct front *front);

#endif
