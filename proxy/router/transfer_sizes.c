#include "proxy/router/transfer_sizes.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "nfs/handle.h"
#include "proxy/lib/memory.h"

#define TABLE_SIZE 8192

/*
 * This applies until a node has stated its limits. It was the largest transfer of NFSv2 (RFC 1094
 * section 3.5).
 */
#define FALLBACK_SIZE 8192U

/* A limit is stored in this many bits, in units of MIN_TRANSFER_SIZE. */
#define LIMIT_BITS 10
_Static_assert(WIRE_MAX_DATA / MIN_TRANSFER_SIZE < 1U << LIMIT_BITS, "a limit must fit");

/* An entry has its key in the upper half, and its value in the lower. An empty one is 0. */
typedef _Atomic uint64_t table_entry;

struct transfer_sizes {
	table_entry limits_by_fs[TABLE_SIZE], nodes_by_fs[TABLE_SIZE];
	table_entry fs_by_handle[TABLE_SIZE];
};

struct transfer_sizes *
transfer_sizes_new(void)
{
	return NEW(struct transfer_sizes);
}

void
transfer_sizes_free(struct transfer_sizes *sizes)
{
	free(sizes);
}

static uint32_t
usable_size(uint32_t stated)
{
	if (stated == 0 || stated > WIRE_MAX_DATA)
		return WIRE_MAX_DATA;
	return MAX(stated - stated % MIN_TRANSFER_SIZE, MIN_TRANSFER_SIZE);
}

struct transfer_limits
transfer_limits_from_fsinfo(const FSINFO3resok *info)
{
	uint32_t read = usable_size(info->rtmax), listing = usable_size(info->dtpref);

	return (struct transfer_limits){ read, usable_size(info->wtmax), MIN(listing, read) };
}

static uint32_t
key_of_hash(uint64_t hash)
{
	return MAX((uint32_t)(hash >> 32), 1);
}

static uint64_t
make_entry(uint32_t key, uint32_t value)
{
	return (uint64_t)key << 32 | value;
}

static bool
has_key(uint64_t entry, uint32_t key)
{
	return entry >> 32 == key;
}

fs_key
fs_key_of_fsid(uint64_t fsid)
{
	return key_of_hash(XXH3_64bits(&fsid, sizeof(fsid)));
}

fs_key
transfer_sizes_find_fs(const struct transfer_sizes *sizes, const nfs_fh3 *handle)
{
	uint64_t hash = handle_hash(handle), entry = sizes->fs_by_handle[hash % TABLE_SIZE];

	return has_key(entry, key_of_hash(hash)) ? (fs_key)entry : key_of_hash(hash);
}

void
transfer_sizes_set_fs(struct transfer_sizes *sizes, const nfs_fh3 *handle, fs_key fs)
{
	uint64_t hash = handle_hash(handle);

	atomic_store_explicit(&sizes->fs_by_handle[hash % TABLE_SIZE],
			      make_entry(key_of_hash(hash), fs), memory_order_relaxed);
}

static uint32_t
pack_limits(struct transfer_limits limits)
{
	return limits.read / MIN_TRANSFER_SIZE | limits.write / MIN_TRANSFER_SIZE << LIMIT_BITS |
	       limits.listing / MIN_TRANSFER_SIZE << 2 * LIMIT_BITS;
}

static uint32_t
unpack_limit(uint64_t entry, unsigned index)
{
	return (uint32_t)(entry >> index * LIMIT_BITS) % (1U << LIMIT_BITS) * MIN_TRANSFER_SIZE;
}

static bool
read_limits(uint64_t entry, uint32_t key, struct transfer_limits *limits)
{
	if (!has_key(entry, key))
		return false;
	*limits = (struct transfer_limits){ unpack_limit(entry, 0), unpack_limit(entry, 1),
					    unpack_limit(entry, 2) };
	return true;
}

static void
lower_limits(table_entry *entry, uint32_t key, struct transfer_limits limits)
{
	uint64_t old = *entry;
	struct transfer_limits known;

	do {
		if (read_limits(old, key, &known))
			limits = (struct transfer_limits){ MIN(limits.read, known.read),
							   MIN(limits.write, known.write),
							   MIN(limits.listing, known.listing) };
	} while (!atomic_compare_exchange_weak(entry, &old, make_entry(key, pack_limits(limits))));
}

uint32_t
transfer_sizes_find(const struct transfer_sizes *sizes, fs_key fs, struct transfer_limits *limits)
{
	uint64_t nodes = sizes->nodes_by_fs[fs % TABLE_SIZE];

	if (has_key(nodes, fs) && read_limits(sizes->limits_by_fs[fs % TABLE_SIZE], fs, limits))
		return (uint32_t)nodes;
	*limits = (struct transfer_limits){ FALLBACK_SIZE, FALLBACK_SIZE, FALLBACK_SIZE };
	return 0;
}

/* If two workers race, one's node may be missing from the set. It is then just asked again. */
void
transfer_sizes_add(struct transfer_sizes *sizes, fs_key fs, uint32_t node,
		   struct transfer_limits limits)
{
	struct transfer_limits known;
	uint32_t nodes = transfer_sizes_find(sizes, fs, &known);

	lower_limits(&sizes->limits_by_fs[fs % TABLE_SIZE], fs, limits);
	sizes->nodes_by_fs[fs % TABLE_SIZE] = make_entry(fs, nodes | node_set_of(node));
}
