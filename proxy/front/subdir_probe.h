/*
 * Tells a mountd that mounts no subdirectories at all from one that has refused a particular path.
 * The probe names other paths in the same export to send MNT for, and compares the answers. In case
 * of doubt, the refusal stands. The probe does no I/O itself.
 */
#ifndef PROXY_FRONT_SUBDIR_PROBE_H
#define PROXY_FRONT_SUBDIR_PROBE_H

#include <limits.h>

#include "nfs/export_list.h"
#include "nfs/listing.h"

#define SUBDIR_PROBE_MAX_OTHERS 6

enum subdir_probe_result {
	SUBDIR_PROBE_SEND, /* send MNT for `path`, and pass its status to subdir_probe_next() */
	SUBDIR_PROBE_SUPPORTED,
	SUBDIR_PROBE_UNSUPPORTED,
};

/* All paths are relative to the NAS's export. */
struct subdir_probe {
	const char *path;

	mountstat3 refusal;
	unsigned sent;
	bool dot_accepted;
	char dotdot_path[NAME_MAX + sizeof("/..")];
	char others[SUBDIR_PROBE_MAX_OTHERS][NAME_MAX + 1];
	unsigned other_count;
};

/* Returns true if a mountd that mounts no subdirectories might answer with `refusal`. */
bool subdir_probe_is_needed(mountstat3 refusal);

/* `path` is the path that mountd has refused. */
void subdir_probe_init(struct subdir_probe *probe, const char *path, mountstat3 refusal);

/* Picks other directories to try from a READDIRPLUS of `export_path`, but none in `exports`. */
void subdir_probe_add_listing(struct subdir_probe *probe, const struct listing *listing,
			      const char *export_path, const struct export_index *exports);

/* `status` is mountd's answer for the previous probe->path. The first call ignores it. */
enum subdir_probe_result subdir_probe_next(struct subdir_probe *probe, mountstat3 status);

#endif
