/*
 * Remembers how large a READ, a WRITE and a listing each file system of an export allows.
 *
 * FSINFO gives these sizes for one file system, and an export may span thousands. A handle does not
 * show which one it belongs to, so a second table remembers that for recently seen handles. The
 * tables have a fixed size, and a new entry replaces whatever was in its place.
 *
 * Any thread may call these functions. They take no lock.
 */
#ifndef PROXY_ROUTER_TRANSFER_SIZES_H
#define PROXY_ROUTER_TRANSFER_SIZES_H

#include <stdbool.h>

#include "nfs/wire.h"

/* Every NAS is assumed to take calls of this size, and all sizes here are multiples of it. */
#define MIN_TRANSFER_SIZE 4096U

struct transfer_limits {
	uint32_t read, write, listing;
};

/* This identifies a file system in the tables. It is never 0. */
typedef uint32_t fs_key;

struct transfer_sizes;

struct transfer_sizes *transfer_sizes_new(void);
void transfer_sizes_free(struct transfer_sizes *sizes);

/*
 * FSINFO states no maximum for a listing. Like Linux, we send none that is larger than `dtpref` or
 * `rtmax`. A size of 0 states no limit.
 */
struct transfer_limits transfer_limits_from_fsinfo(const FSINFO3resok *info);

fs_key fs_key_of_fsid(uint64_t fsid);

/* If the file system of `handle` is unknown, this returns a key that stands for `handle` alone. */
fs_key transfer_sizes_find_fs(const struct transfer_sizes *sizes, const nfs_fh3 *handle);
void transfer_sizes_set_fs(struct transfer_sizes *sizes, const nfs_fh3 *handle, fs_key fs);

/* A set of nodes has one bit for each. Nodes whose numbers are 32 apart count as one. */
static inline uint32_t
node_set_of(uint32_t node)
{
	return 1U << node % 32;
}

/*
 * Returns the set of nodes that have stated limits for `fs`. If it is empty, `limits` are 8 KiB.
 */
uint32_t transfer_sizes_find(const struct transfer_sizes *sizes, fs_key fs,
			     struct transfer_limits *limits);

/* Nodes may state different limits, so this keeps the smallest of each. */
void transfer_sizes_add(struct transfer_sizes *sizes, fs_key fs, uint32_t node,
			struct transfer_limits limits);

#endif
