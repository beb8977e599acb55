/*
 * Finds the handle that a path in an export mounts, and adds it to the export's mounted paths. The
 * NAS's mountd decides; mounting.md has the rules as a user sees them. The steps are:
 *
 * 1. Send MNT for the export's root. An unexpected answer may mean that the export's identity has
 *    changed, so the monitor checks the links and the resolution starts again.
 * 2. Send MNT for the whole path.
 * 3. If mountd accepts it, walk the path with LOOKUPs to learn where the handle lies. If they lead
 *    elsewhere, walk again from the base, which is the NAS's export that contains the path.
 * 4. If mountd refuses it, let subdir_probe.c find out whether this mountd mounts subdirectories at
 *    all. If it does not, a walk from the base takes its place.
 * 5. Check that the handle is the same directory on every node.
 *
 * A prefix has no root, so step 1 is left out there, and step 3 walks only from the base.
 *
 * Only the worker's thread may call this.
 */
#ifndef PROXY_FRONT_MOUNT_RESOLVE_H
#define PROXY_FRONT_MOUNT_RESOLVE_H

#include "proxy/front/path_walk.h"

struct mount_resolve_options {
	/*
	 * A command such as `warm` sets this to mount only the NAS's nested export that contains
	 * the path, as LOOKUPs from our root may not cross into it, or may give other handles. The
	 * result has no handle. It is MNT3_OK too if there is nothing to mount, or no mountd.
	 * Below a prefix, it is MNT3_OK only if the path has a mounted ancestor, or if the
	 * result has `above_exports` set.
	 */
	bool nested_only;

	/* This mounts nothing, and only brings front_export->nas_exports up to date if it can. */
	bool list_only;

	/*
	 * Unless NULL, this is polled while the resolution waits, and drops it by returning false.
	 */
	bool (*is_wanted)(void *context);
};

/*
 * `path` is relative to the export's root, and normalized except that it may contain "..". The
 * result has the handle in the form that the client gets, and no type.
 */
void mount_resolve_start(struct front *front, struct front_export *front_export, const char *path,
			 const struct credential *caller, struct mount_resolve_options options,
			 path_walk_callback *done, void *context);

#endif
