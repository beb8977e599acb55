#include "proxy/front/subdirectories.h"

#include <stdio.h>
#include <string.h>

#include "nfs/path.h"
#include "nfs/reply.h"

/* The questions, in order. The other directories follow. */
enum {
	ASK_ABSENT,
	ASK_DOT,
	ASK_UP,
	ASK_OTHERS,
};

bool
subdirectory_refusal_is_ambiguous(mountstat3 refusal)
{
	return refusal == MNT3ERR_ACCES || refusal == MNT3ERR_PERM || refusal == MNT3ERR_NOENT ||
	       refusal == MNT3ERR_INVAL || refusal == MNT3ERR_NOTSUPP;
}

void
subdirectory_test_init(struct subdirectory_test *test, const char *path, mountstat3 refusal)
{
	int size = (int)strcspn(path, "/");

	*test = (struct subdirectory_test){ .refusal = refusal };
	snprintf(test->up, sizeof(test->up), "%.*s/..", size < NAME_MAX ? size : NAME_MAX, path);
	if (path[size] == '/')
		snprintf(test->others[test->other_count++], NAME_MAX + 1, "%.*s", size, path);
}

static bool
is_export(const char *top, const char *name, const struct export_list *exports)
{
	char path[2 * WIRE_MAX_STRING], found[WIRE_MAX_STRING + 1];

	snprintf(path, sizeof(path), "%s/%s", top, name);
	return path_normalize(path) && export_list_find(exports, path, found) &&
	       strcmp(found, path) == 0;
}

void
subdirectory_test_add_listing(struct subdirectory_test *test, const struct listing *listing,
			      const char *top, const struct export_list *exports)
{
	struct listing_cursor cursor;
	struct listing_entry entry;

	listing_open(&cursor, listing, true);
	while (test->other_count < SUBDIRECTORY_MAX_OTHERS && listing_next(&cursor, &entry)) {
		const fattr3 *attributes = attributes_if_any(&entry.attributes);
		char *name = test->others[test->other_count];

		if (attributes == NULL || attributes->type != NF3DIR || entry.name_size == 0 ||
		    listing_entry_is(&entry, ".") || listing_entry_is(&entry, ".."))
			continue;
		snprintf(name, NAME_MAX + 1, "%.*s", (int)entry.name_size, entry.name);
		test->other_count += !is_export(top, name, exports);
	}
}

/*
 * A mountd that only compares paths with its export list refuses all others alike, whether they
 * exist or not. If it tidies them first, it grants both "." and "name/..". One that grants only the
 * first looks names up, as NFS-Ganesha does.
 */
static bool
shows_lookups(struct subdirectory_test *test, unsigned question, mountstat3 status)
{
	if (question == ASK_DOT) {
		test->dot_granted = status == MNT3_OK;
		return false;
	}
	if (question == ASK_UP)
		return test->dot_granted != (status == MNT3_OK);
	return status != test->refusal;
}

enum subdirectory_verdict
subdirectory_test_next(struct subdirectory_test *test, mountstat3 status)
{
	unsigned next = test->asked++;

	if (next > 0 && shows_lookups(test, next - 1, status))
		return SUBDIRECTORIES_MOUNTED;
	if (next == ASK_OTHERS + test->other_count)
		return SUBDIRECTORIES_NEVER_MOUNTED;
	if (next == ASK_ABSENT)
		test->question = ".nfsplus-no-such-directory";
	else if (next == ASK_DOT)
		test->question = ".";
	else
		test->question = next == ASK_UP ? test->up : test->others[next - ASK_OTHERS];
	return SUBDIRECTORIES_ASK;
}
