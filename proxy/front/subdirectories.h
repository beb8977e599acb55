/*
 * Tells a mountd that mounts no subdirectories at all from one that has refused a certain path, by
 * the answers that it gives for other paths in the same export. In doubt, the refusal stands. Pure.
 */
#ifndef PROXY_FRONT_SUBDIRECTORIES_H
#define PROXY_FRONT_SUBDIRECTORIES_H

#include <limits.h>

#include "nfs/export_list.h"
#include "nfs/listing.h"

#define SUBDIRECTORY_MAX_OTHERS 6

enum subdirectory_verdict {
	SUBDIRECTORIES_ASK, /* send a MNT for `question`, and pass its status on */
	SUBDIRECTORIES_MOUNTED,
	SUBDIRECTORIES_NEVER_MOUNTED,
};

/* Its paths are relative to the NAS's export. */
struct subdirectory_test {
	const char *question;

	mountstat3 refusal;
	unsigned asked;
	bool dot_granted;
	char up[NAME_MAX + sizeof("/..")];
	char others[SUBDIRECTORY_MAX_OTHERS][NAME_MAX + 1];
	unsigned other_count;
};

/* Whether a mountd that takes no subdirectories might answer so. */
bool subdirectory_refusal_is_ambiguous(mountstat3 refusal);

/* `path` is the one that was refused. */
void subdirectory_test_init(struct subdirectory_test *test, const char *path, mountstat3 refusal);

/* Takes the directories to ask about from a READDIRPLUS of the export at `top`, but for exports. */
void subdirectory_test_add_listing(struct subdirectory_test *test, const struct listing *listing,
				   const char *top, const struct export_list *exports);

/* Takes the status for the last question, which the first call ignores. */
enum subdirectory_verdict subdirectory_test_next(struct subdirectory_test *test, mountstat3 status);

#endif
