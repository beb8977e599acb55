/*
 * The version of a file's data is its file id, size, mtime and ctime. The block cache and the
 * shared tier store data under it. The version of the whole file adds the attributes that decide
 * access. These are pure functions.
 */
#ifndef NFS_VERSION_H
#define NFS_VERSION_H

#include <stdbool.h>

#include "nfs/wire.h"

#define VERSION_PACKED_SIZE 32

bool version_same_data(const fattr3 *a, const fattr3 *b);

/*
 * Compares the version of the data, and also the type, the mode, the owners and the link count. The
 * atime and the space used do not count.
 */
bool version_equal(const fattr3 *a, const fattr3 *b);

/* Returns a hash of all that version_equal() compares. */
uint64_t version_hash(const fattr3 *attributes);

/* Returns true if `before` is present and has the size, mtime and ctime of `attributes`. */
bool version_matches_pre_op(const fattr3 *attributes, const pre_op_attr *before);

/*
 * Writes VERSION_PACKED_SIZE bytes, and returns the address after them. The hashes on the cache
 * disks and the shared tier's keys are made from these bytes, so the layout must never change.
 */
void *version_pack(void *to, const fattr3 *attributes);

#endif
