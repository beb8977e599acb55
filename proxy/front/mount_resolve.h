/*
 * Finds the handle that a path of an export mounts, by asking the NAS's mountd, and notes it in the
 * export's mounted paths. doc/architecture.md has the rules. Worker's thread.
 */
#ifndef PROXY_FRONT_MOUNT_RESOLVE_H
#define PROXY_FRONT_MOUNT_RESOLVE_H

#include "proxy/front/path_walk.h"

struct mount_resolve_options {
	/*
	 * For a command, not a mount: only resolves the NAS's nested export in which the path lies,
	 * if there is one and it has not been mounted. The result has no handle, and is MNT3_OK too
	 * if mountd cannot be reached.
	 */
	bool nested_only;

	/* Is asked while the call waits. If it says no, the call is dropped. */
	bool (*is_wanted)(void *context);
};

/*
 * The path is relative to the export's root, and normal but for "..". The result has the handle as
 * the client gets it, and no type.
 */
void mount_resolve_start(struct front *front, struct front_export *front_export, const char *path,
			 const struct credential *caller, struct mount_resolve_options options,
			 path_walk_callback *done, void *context);

void mount_resolve_tick(struct front *front, int64_t now);

/* Drops all but those that wait for a walk or for the stages, which end when those do. */
void mount_resolve_cancel_all(struct front *front);

#endif
