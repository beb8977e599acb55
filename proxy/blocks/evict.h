/*
 * Makes room in memory and under quotas, a bounded amount of work at a time. Any thread. It locks
 * shards itself, so the caller must not be at a stop, but for evict_allowed().
 */
#ifndef PROXY_BLOCKS_EVICT_H
#define PROXY_BLOCKS_EVICT_H

#include "proxy/blocks/index.h"

/* For how long data that was read ahead waits for its reader. */
#define UNREAD_LIFE (10 * MOMENT_SECOND)

/*
 * Whether the claim may take an extent's room in that tier, at the extent's stop. With `lenient`,
 * half the idle time will do.
 */
bool evict_allowed(const struct stop *stop, const struct extent *extent, struct claim claim,
		   enum config_tier tier, bool lenient, moment now);

/* Takes room for a resident. */
bool evict_take_memory(struct index *index, struct claim claim, uint32_t cost, moment now);

/* Has residents make way for the index. Returns whether that may grow further. */
bool evict_for_index(struct index *index, moment now);
/* Whether it is, or has been within the last minute. */
bool evict_index_is_full(const struct index *index, moment now);

/* The most that residents and the index may take together, and the index alone. */
uint64_t evict_resident_limit(const struct index *index);
uint64_t evict_index_limit(const struct index *index);

/* Takes room under the account's quota, until evict_return_quota(). */
bool evict_take_quota(struct index *index, struct claim claim, uint32_t bytes, moment now);
void evict_return_quota(struct index *index, struct claim claim, uint32_t bytes);

/* Sends spent guests away until so much can be borrowed. */
void evict_guests_for(struct index *index, uint32_t bytes);
void evict_old_guests(struct index *index, moment now);

#endif
