/*
 * The footprint of a mutation is its struct changes, in a form that outlives the call. Two
 * footprints show whether a late copy of one mutation could undo another. doc/failover.md has the
 * same rules as a table.
 *
 * These functions keep no state, so any thread may call them.
 */
#ifndef PROXY_CORE_FOOTPRINT_H
#define PROXY_CORE_FOOTPRINT_H

#include "nfs/changes.h"

/*
 * Files and names are identified by hashes, because a collision only causes a needless wait. A hash
 * of 0 means none. This struct is part of the format of CONTROL.writes.
 */
struct footprint {
	uint64_t file;
	struct byte_range data;
	uint32_t sets, touches;
	uint64_t added_name, removed_name;
};

/* `call` must be a mutation, and not a CREATE that truncates; create_stage.h removes those. */
struct footprint footprint_of(const struct call *call);

/*
 * These three return whether running `late` once more, after `next`, could undo `next`. They assume
 * that one copy of `late` has run already.
 */
bool footprint_data_conflict(const struct footprint *late, const struct footprint *next);
bool footprint_attribute_conflict(const struct footprint *late, const struct footprint *next);
bool footprint_name_conflict(const struct footprint *late, const struct footprint *next);

/*
 * Returns the hash that a footprint has for a directory and a name, or 0 for NULL. It ignores the
 * case of ASCII letters, because some exports do.
 */
uint64_t footprint_hash_name(const diropargs3 *where);

/* Hashes the call's first name with its case preserved. */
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
