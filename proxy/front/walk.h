/*
 * Finds the handle of a folder in an export, by LOOKUP from its root. The NAS's mountd is not
 * asked: some refuse folders, and others would follow a symbolic link out of the export. Worker's
 * thread.
 */
#ifndef PROXY_FRONT_WALK_H
#define PROXY_FRONT_WALK_H

#include "proxy/front/front.h"

struct walk_result {
	mountstat3 status;
	const char *cause;    /* of a failure */
	struct handle handle; /* as the client gets it */
};

/* The result is NULL if the walk was dropped; a client that still cares asks again. */
typedef void walk_callback(void *context, const struct walk_result *result);

/* The path is normal, and relative to the export's root. */
void walk_start(struct front *front, struct gate *gate, const char *path,
		const struct credential *caller, walk_callback *done, void *context);

void walks_tick(struct front *front, int64_t now);
void walks_cancel(struct front *front);

#endif
