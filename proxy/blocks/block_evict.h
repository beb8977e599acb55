/*
 * Makes room in memory and under quotas, a bounded amount of work at a time. Any thread. It locks
 * shards itself, so the caller must not be at a stop, but for block_evict_allowed().
 */
#ifndef PROXY_BLOCKS_BLOCK_EVICT_H
#define PROXY_BLOCKS_BLOCK_EVICT_H

#include "proxy/blocks/index.h"

/* For how long data that was read ahead waits for its reader. */
#define UNREAD_TTL (10 * MSEC32_SECOND)

/*
 * Whether the claim may take an extent's room in that tier, at the extent's stop. With `lenient`,
 * half the idle time will do.
 */
bool block_evict_allowed(const struct locked_shard *locked, const struct extent *extent,
			 struct space_request space, enum config_tier tier, bool lenient,
			 msec32_t now);

/* Takes room for a resident. */
bool block_evict_reserve_memory(struct block_index *index, struct space_request space,
				uint32_t cost, msec32_t now);

/* Has residents make way for the index. Returns whether that may grow further. */
bool block_evict_for_index(struct block_index *index, msec32_t now);
/* Whether it is, or has been within the last minute. */
bool block_evict_index_is_full(const struct block_index *index, msec32_t now);

/* The most that residents and the index may take together, and the index alone. */
uint64_t block_evict_resident_limit(const struct block_index *index);
uint64_t block_evict_index_limit(const struct block_index *index);

/* Takes room under the account's quota, until block_evict_release_quota(). */
bool block_evict_reserve_quota(struct block_index *index, struct space_request space,
			       uint32_t bytes, msec32_t now);
void block_evict_release_quota(struct block_index *index, struct space_request space,
			       uint32_t bytes);

/* Sends spent guests away until so much can be borrowed. */
void block_evict_transient(struct block_index *index, uint32_t bytes);
void block_evict_expired(struct block_index *index, msec32_t now);

#endif
