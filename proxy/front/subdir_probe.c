#include "proxy/front/subdir_probe.h"

#include <stdio.h>
#include <string.h>

#include "nfs/path.h"
#include "nfs/reply.h"

/* The paths are tried in this order. STEP_OTHERS and the following steps try `others`. */
enum {
	STEP_NONEXISTENT,
	STEP_DOT,
	STEP_DOTDOT,
	STEP_OTHERS,
};

bool
subdir_probe_is_needed(mountstat3 refusal)
{
	return refusal == MNT3ERR_ACCES || refusal == MNT3ERR_PERM || refusal == MNT3ERR_NOENT ||
	       refusal == MNT3ERR_INVAL || refusal == MNT3ERR_NOTSUPP;
}

void
subdir_probe_init(struct subdir_probe *probe, const char *path, mountstat3 refusal)
{
	int size = (int)strcspn(path, "/");

	*probe = (struct subdir_probe){ .refusal = refusal };
	snprintf(probe->dotdot_path, sizeof(probe->dotdot_path), "%.*s/..",
		 size < NAME_MAX ? size : NAME_MAX, path);
	if (path[size] == '/')
		snprintf(probe->others[probe->other_count++], NAME_MAX + 1, "%.*s", size, path);
}

static bool
is_export(const char *export_path, const char *name, const struct export_index *exports)
{
	char path[2 * WIRE_MAX_STRING];
	const char *found;

	snprintf(path, sizeof(path), "%s/%s", export_path, name);
	return path_normalize(path) && (found = export_index_find(exports, path)) != NULL &&
	       strcmp(found, path) == 0;
}

void
subdir_probe_add_listing(struct subdir_probe *probe, const struct listing *listing,
			 const char *export_path, const struct export_index *exports)
{
	struct listing_cursor cursor;
	struct listing_entry entry;

	listing_open(&cursor, listing, true);
	while (probe->other_count < SUBDIR_PROBE_MAX_OTHERS && listing_next(&cursor, &entry)) {
		const fattr3 *attributes = reply_optional_attributes(&entry.attributes);
		char *name = probe->others[probe->other_count];

		if (attributes == NULL || attributes->type != NF3DIR || entry.name_size == 0 ||
		    listing_entry_is(&entry, ".") || listing_entry_is(&entry, ".."))
			continue;
		snprintf(name, NAME_MAX + 1, "%.*s", (int)entry.name_size, entry.name);
		probe->other_count += !is_export(export_path, name, exports);
	}
}

/*
 * Returns true if `status` shows that mountd looks names up. A mountd that only compares paths with
 * its export list refuses all other paths alike, whether they exist or not. If it normalizes them
 * first, it accepts both "." and "name/..". A mountd that accepts only "." looks names up, as
 * NFS-Ganesha does.
 */
static bool
shows_lookups(struct subdir_probe *probe, unsigned step, mountstat3 status)
{
	if (step == STEP_DOT) {
		probe->dot_accepted = status == MNT3_OK;
		return false;
	}
	if (step == STEP_DOTDOT)
		return probe->dot_accepted != (status == MNT3_OK);
	return status != probe->refusal;
}

enum subdir_probe_result
subdir_probe_next(struct subdir_probe *probe, mountstat3 status)
{
	unsigned next = probe->sent++;

	if (next > 0 && shows_lookups(probe, next - 1, status))
		return SUBDIR_PROBE_SUPPORTED;
	if (next == STEP_OTHERS + probe->other_count)
		return SUBDIR_PROBE_UNSUPPORTED;
	if (next == STEP_NONEXISTENT)
		probe->path = ".nfsplus-no-such-directory";
	else if (next == STEP_DOT)
		probe->path = ".";
	else
		probe->path = next == STEP_DOTDOT ? probe->dotdot_path
						  : probe->others[next - STEP_OTHERS];
	return SUBDIR_PROBE_SEND;
}
