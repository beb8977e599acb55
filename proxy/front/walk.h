/*
 * Finds the handle of a path in an export, by LOOKUP from its root. The NAS's mountd is not
 * asked: some refuse folders, and others would follow a symbolic link out of the export. Worker's
 * thread.
 */
#ifndef PROXY_FRONT_WALK_H
#define PROXY_FRONT_WALK_H

#include "proxy/front/front.h"

struct walk_result {
	mountstat3 status;
	const char *cause;    /* of a failure */
	struct handle handle; /* as the client gets it, unless the walk is inward */
	ftype3 type;
};

/* All zeros is for a mount. */
struct walk_options {
	bool inward; /* for the daemon's own use: may end on any file, and gives the NAS's handle */
	bool fresh;  /* as in struct request */

	/* Unless NULL, is told of each directory in which a name is looked up. */
	void (*passing)(void *context, const struct handle *directory);
};

/* The result is NULL if the walk was dropped; a client that still cares asks again. */
typedef void walk_callback(void *context, const struct walk_result *result);

/* The path is normal, and relative to the export's root. */
void walk_start(struct front *front, struct gate *gate, const char *path,
		const struct credential *caller, struct walk_options options, walk_callback *done,
		void *context);

void walks_tick(struct front *front, int64_t now);
void walks_cancel(struct front *front);

#endif
