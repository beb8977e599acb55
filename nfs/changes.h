/*
 * Describes what a call may change on the NAS, from its arguments alone. The fences, the caches,
 * the limits and invalidation each have their own policy, but all derive it from this. These are
 * pure functions.
 */
#ifndef NFS_CHANGES_H
#define NFS_CHANGES_H

#include "nfs/call.h"

/* These values are part of the format of CONTROL.writes. */
enum changed_attribute {
	ATTRIBUTE_MTIME = 1,
	ATTRIBUTE_ATIME = 2,
	ATTRIBUTE_PERMISSIONS = 4, /* mode, owner, group and ACLs */
	ATTRIBUTE_SETID = 8,       /* the set-user-ID and set-group-ID bits */
};

/* The range includes `first` and excludes `end`. */
struct byte_range {
	uint64_t first, end;
};

/* The pointers point into the call, and are NULL if there is no such handle or name. */
struct changes {
	enum change_kind kind;

	/*
	 * Each mutation changes the object of its first handle. `other_dir` is the directory that a
	 * LINK or a RENAME puts the new name in. It is NULL if the two are the same, so that no
	 * directory counts twice.
	 */
	const nfs_fh3 *other_dir;
	const diropargs3 *added_name, *removed_name;

	/* These are for CHANGE_OBJECT. */
	struct byte_range data; /* for a change of size, from the new size to UINT64_MAX */
	uint32_t sets;          /* attributes that get a value chosen by the caller */
	uint32_t touches;       /* `sets`, plus attributes that change as a side effect */

	/*
	 * An UNCHECKED CREATE may find a file under `added_name`. If it sets a size, it may
	 * truncate that file even if it fails: NFS-Ganesha truncates first, and then refuses to set
	 * the mode.
	 */
	bool may_find_file, may_truncate;
};

struct changes changes_of(const struct call *call);

/* Returns the bytes that `write` covers, up to the largest offset. */
struct byte_range byte_range_of_write(const WRITE3args *write);

static inline bool
byte_ranges_overlap(struct byte_range a, struct byte_range b)
{
	return a.first < b.end && b.first < a.end && a.first < a.end && b.first < b.end;
}

#endif
