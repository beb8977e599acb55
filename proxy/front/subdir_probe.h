/*
 * Tells a mountd that mounts no subdirectories at all from one that has refused a certain path, by
 * the answers that it gives for other paths in the same export. In doubt, the refusal stands. Pure.
 */
#ifndef PROXY_FRONT_SUBDIR_PROBE_H
#define PROXY_FRONT_SUBDIR_PROBE_H

#include <limits.h>

#include "nfs/export_list.h"
#include "nfs/listing.h"

#define SUBDIR_PROBE_MAX_OTHERS 6

enum subdir_probe_result {
	SUBDIR_PROBE_SEND, /* send a MNT for `question`, and pass its status on */
	SUBDIR_PROBE_SUPPORTED,
	SUBDIR_PROBE_UNSUPPORTED,
};

/* Its paths are relative to the NAS's export. */
struct subdir_probe {
	const char *path;

	mountstat3 refusal;
	unsigned sent;
	bool dot_accepted;
	char dotdot_path[NAME_MAX + sizeof("/..")];
	char others[SUBDIR_PROBE_MAX_OTHERS][NAME_MAX + 1];
	unsigned other_count;
};

/* Whether a mountd that takes no subdirectories might answer so. */
bool subdir_probe_is_needed(mountstat3 refusal);

/* `path` is the one that was refused. */
void subdir_probe_init(struct subdir_probe *probe, const char *path, mountstat3 refusal);

/* Takes the directories to ask about from a READDIRPLUS of the export at `top`, but for exports. */
void subdir_probe_add_listing(struct subdir_probe *probe, const struct listing *listing,
			      const char *export_path, const struct export_list *exports);

/* Takes the status for the last question, which the first call ignores. */
enum subdir_probe_result subdir_probe_next(struct subdir_probe *probe, mountstat3 status);

#endif
