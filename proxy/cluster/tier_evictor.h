/*
 * What the shared tier takes in. An engine's own eviction would drop each value of a shuffled epoch
 * shortly before its turn, so we stop short of its limit, and remove only what is idle. One thread.
 */
#ifndef PROXY_CLUSTER_TIER_EVICTOR_H
#define PROXY_CLUSTER_TIER_EVICTOR_H

#include "proxy/cluster/tier_chunk.h"
#include "proxy/redis/redis_client.h"

/* Shares of a node's memory. What lies between is for files that several hosts read at once. */
#define TIER_FULLNESS_LONG_TTL 0.9
#define TIER_FULLNESS_SHORT_TTL 0.97

enum tier_retention {
	RETAIN_NONE,
	RETAIN_SHORT,
	RETAIN_LONG,
};

enum tier_retention retention_for_fullness(double fullness);

/* For how many milliseconds a value is stored. */
const char *retention_ttl_ms(enum tier_retention retention);

/* Looks for idle data in a full tier, by random samples. */
struct tier_evictor {
	struct redis_client *client; /* set by the owner; the rest starts as zeros */

	uint64_t bytes_to_free; /* bytes that were turned away */
	int64_t keep;
	char key[CHUNK_KEY_SIZE]; /* of the last of those, for its node */
	unsigned samples, failures;
	int64_t backoff, resume_at, freed_at;
};

/* Notes data that found no room. Up to as much is removed, of what has been idle for `keep`. */
void tier_evictor_request(struct tier_evictor *evictor, const char *key, uint32_t size,
			  int64_t keep, int64_t now);

/* Whether room may yet come of it. */
bool tier_evictor_is_making_room(const struct tier_evictor *evictor, int64_t now);

#endif
