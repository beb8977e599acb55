/*
 * What a mutation changes on the NAS, and whether a late copy of one mutation could undo another.
 * doc/failover.md has the same rules as a table. Pure.
 */
#ifndef PROXY_CORE_FOOTPRINT_H
#define PROXY_CORE_FOOTPRINT_H

#include "nfs/call.h"

/* The bytes from `first` up to but not including `end`. */
struct byte_range {
	uint64_t first, end;
};

enum footprint_attribute {
	ATTRIBUTE_MTIME = 1,
	ATTRIBUTE_ATIME = 2,
	ATTRIBUTE_PERMISSIONS = 4, /* the mode, the owner, the group and the ACLs */
	ATTRIBUTE_SETID = 8,       /* the set-user-ID and set-group-ID bits */
};

/*
 * Files and names are known by hashes, as a collision costs only a wait. A hash of 0 means none.
 * Part of the format of CONTROL.writes.
 */
struct footprint {
	uint64_t file;
	struct byte_range data; /* for a change of size, all from the new size on */
	uint32_t sets;          /* the attributes that get a value which the caller chose */
	uint32_t touches;       /* those, and the attributes that change as a side effect */
	uint64_t added_name, removed_name;
};

/* The call must not be a CREATE that truncates: see create.h. */
struct footprint footprint_of(const struct call *call);

static inline bool
byte_ranges_overlap(struct byte_range a, struct byte_range b)
{
	return a.first < b.end && b.first < a.end && a.first < a.end && b.first < b.end;
}

/* In these, `late` is a mutation that has been carried out, and may be carried out once more. */
bool footprint_data_conflict(const struct footprint *late, const struct footprint *next);
bool footprint_attribute_conflict(const struct footprint *late, const struct footprint *next);
bool footprint_name_conflict(const struct footprint *late, const struct footprint *next);

/* Hashes the call's first name as it is spelled. The footprint's own hashes ignore case. */
uint64_t footprint_hash_exact_name(const struct call *call);

/* Returns a hash for each 4 KiB page of the file that the WRITE touches. The caller frees them. */
uint64_t *footprint_hash_pages(const WRITE3args *write);

/* Whether `write` agrees with the earlier WRITE of that range and those hashes where they meet. */
bool footprint_same_bytes(struct byte_range range, const uint64_t *page_hashes,
			  const WRITE3args *write);

#endif
