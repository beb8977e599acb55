/*
 * Makes room in a full tier on Redis by deleting idle chunks.
 *
 * Redis's own eviction would drop each value of a shuffled training epoch shortly before it is read
 * again. So hosts stop storing before Redis reaches maxmemory. For each byte that a host could not
 * store, it deletes up to one byte that nobody has read for `keep`. It finds such chunks by
 * sampling with RANDOMKEY and OBJECT IDLETIME.
 *
 * Call these functions on the thread of the evictor's Redis client.
 */
#ifndef PROXY_CLUSTER_REDIS_EVICTOR_H
#define PROXY_CLUSTER_REDIS_EVICTOR_H

#include "proxy/cluster/tier_chunk.h"

struct redis_client;

struct redis_evictor {
	struct redis_client *client; /* set by the owner; all else starts as zero */

	uint64_t bytes_to_free; /* bytes that could not be stored */
	int64_t keep;
	char key[CHUNK_KEY_SIZE]; /* last key not stored; selects the node to sample */
	unsigned samples, failures;
	int64_t backoff, resume_at, freed_at;
};

/*
 * Records that `size` bytes at `key` could not be stored, and starts to delete up to as many bytes
 * that have been idle for `keep`.
 */
void redis_evictor_request(struct redis_evictor *evictor, const char *key, uint32_t size,
			   int64_t keep, int64_t now);

/* Returns whether samples are in flight or a chunk was just deleted, so that room may appear. */
bool redis_evictor_is_making_room(const struct redis_evictor *evictor, int64_t now);

#endif
