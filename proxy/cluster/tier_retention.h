/*
 * Decides for how long a node of the shared tier can keep a new value, from how full and how busy
 * it is. The code has no state, and any thread may call it.
 */
#ifndef PROXY_CLUSTER_TIER_RETENTION_H
#define PROXY_CLUSTER_TIER_RETENTION_H

#include "proxy/cluster/store.h"

/*
 * Below TIER_FULLNESS_LONG_TTL of a node's capacity, every chunk is stored. From there up to
 * TIER_FULLNESS_SHORT_TTL, only files that several hosts are reading at once are stored, briefly.
 */
#define TIER_FULLNESS_LONG_TTL 0.9
#define TIER_FULLNESS_SHORT_TTL 0.97

/* Says whether a fetched chunk is stored, and with which TTL. */
enum tier_retention {
	RETAIN_NONE,
	RETAIN_SHORT,
	RETAIN_LONG,
};

/* Returns the longest retention for which a node has room. */
enum tier_retention tier_retention_available(struct store_room room);

/* Returns whether a node has room for a replica of a chunk (tier_replica.h). */
bool tier_retention_allows_replica(struct store_room room);

/* `retention` must not be RETAIN_NONE. */
int64_t tier_retention_ttl(enum tier_retention retention);

#endif
