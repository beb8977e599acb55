/*
 * Evicts cached data to make room in memory and under quotas. Each call does a bounded amount of
 * work, so any thread may make it. These functions lock shards themselves, so the caller must have
 * none locked, except for block_evict_allowed().
 *
 * block_evict_allowed() is the policy for all tiers, and reuse.h explains it. The other functions
 * only search for candidates. Memory is searched like a clock: the first resident copy is examined
 * and moved to the end of its list. So a hit need not reorder a list, or take its lock.
 *
 * Written data that nobody has read goes before anything else, and the oldest first. It has a list
 * of its own in memory, and one of files for each quota.
 */
#ifndef PROXY_BLOCKS_BLOCK_EVICT_H
#define PROXY_BLOCKS_BLOCK_EVICT_H

#include "proxy/blocks/index.h"

/* Data that was read ahead waits this long for its reader. */
#define UNREAD_TTL (10 * MSEC32_SECOND)

/*
 * Returns whether `space` may evict `extent`, of locked->file, from `tier`. TIER_ANY means eviction
 * for a quota. Protected data is never evicted, except that it may leave memory if it is on a
 * readable disk. With `lenient`, half of the usual idle time is enough.
 */
bool block_evict_allowed(const struct locked_shard *locked, const struct extent *extent,
			 struct space_request space, enum config_tier tier, bool lenient,
			 msec32_t now);

/* Adds `cost` to index->resident, evicting what `space` allows. False means no room. */
bool block_evict_reserve_memory(struct block_index *index, struct space_request space,
				uint32_t cost, msec32_t now);

/* Evicts resident data until the index fits into block_memory. Returns whether it may grow. */
bool block_evict_for_index(struct block_index *index, msec32_t now);
/* Returns whether the index is at its limit, or could not get memory within the last minute. */
bool block_evict_index_is_full(const struct block_index *index, msec32_t now);

/* Returns whether the index can grow for written data without evicting data that was read. */
bool block_evict_index_takes_written(const struct block_index *index);

/* Returns whether the account has written data that nobody has read. */
bool block_evict_quota_has_written(struct block_index *index, uint16_t account);

/* Returns the most memory that resident data and the index may take together. */
uint64_t block_evict_resident_limit(const struct block_index *index);

/* Returns the most memory that the index may take. Beyond that, the disks count as full. */
uint64_t block_evict_index_limit(const struct block_index *index);

/*
 * Reserves `bytes` under the quota of space.account, and evicts that account's own data if need be.
 * After a true return, call block_evict_release_quota() once the data is in the index.
 */
bool block_evict_reserve_quota(struct block_index *index, struct space_request space,
			       uint32_t bytes, msec32_t now);
void block_evict_release_quota(struct block_index *index, struct space_request space,
			       uint32_t bytes);

/* Drops consumed transient copies until `bytes` can be borrowed from `buffers`. */
void block_evict_transient(struct block_index *index, uint32_t bytes);

/* Drops the transient copies that have outlived their TTL. */
void block_evict_expired(struct block_index *index, msec32_t now);

#endif
