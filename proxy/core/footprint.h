/*
 * The footprint of a mutation is what it changes on the NAS: a range of a file, some attributes, or
 * names in directories. Two footprints show whether a late copy of one mutation could undo another.
 * doc/failover.md has the same rules as a table.
 *
 * These functions keep no state, so any thread may call them.
 */
#ifndef PROXY_CORE_FOOTPRINT_H
#define PROXY_CORE_FOOTPRINT_H

#include "nfs/call.h"

/* The range includes `first` and excludes `end`. */
struct byte_range {
	uint64_t first, end;
};

enum footprint_attribute {
	ATTRIBUTE_MTIME = 1,
	ATTRIBUTE_ATIME = 2,
	ATTRIBUTE_PERMISSIONS = 4, /* mode, owner, group and ACLs */
	ATTRIBUTE_SETID = 8,       /* the set-user-ID and set-group-ID bits */
};

/*
 * Files and names are identified by hashes, because a collision only causes a needless wait. A hash
 * of 0 means none. This struct is part of the format of CONTROL.writes.
 */
struct footprint {
	uint64_t file;
	struct byte_range data; /* for a change of size, from the new size to UINT64_MAX */
	uint32_t sets;          /* attributes that get a value chosen by the caller */
	uint32_t touches;       /* `sets`, plus attributes that change as a side effect */
	uint64_t added_name, removed_name;
};

/* `call` must be a mutation, and not a CREATE that truncates; create_stage.h removes those. */
struct footprint footprint_of(const struct call *call);

static inline bool
byte_ranges_overlap(struct byte_range a, struct byte_range b)
{
	return a.first < b.end && b.first < a.end && a.first < a.end && b.first < b.end;
}

/*
 * These three return whether running `late` once more, after `next`, could undo `next`. They assume
 * that one copy of `late` has run already.
 */
bool footprint_data_conflict(const struct footprint *late, const struct footprint *next);
bool footprint_attribute_conflict(const struct footprint *late, const struct footprint *next);
bool footprint_name_conflict(const struct footprint *late, const struct footprint *next);

/* Hashes the call's first name with its case preserved, unlike the names in a footprint. */
uint64_t footprint_hash_exact_name(const struct call *call);

/*
 * Returns a hash of the WRITE's data in each 4 KiB page that it touches. The caller frees the
 * array.
 */
uint64_t *footprint_hash_pages(const WRITE3args *write);

/*
 * Returns whether `write` has the same data as an earlier WRITE wherever the two overlap. `range`
 * and `page_hashes` describe the earlier WRITE. If `write` covers only part of a hashed page, the
 * data cannot be compared, and the result is false.
 */
bool footprint_same_bytes(struct byte_range range, const uint64_t *page_hashes,
			  const WRITE3args *write);

#endif
