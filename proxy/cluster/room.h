/*
 * What the shared tier takes in. An engine's own eviction would drop each value of a shuffled epoch
 * shortly before its turn, so we stop short of its limit, and remove only what is idle. One thread.
 */
#ifndef PROXY_CLUSTER_ROOM_H
#define PROXY_CLUSTER_ROOM_H

#include "proxy/cluster/chunks.h"
#include "proxy/cluster/engine.h"

/* Shares of a node's memory. What lies between is for files that several hosts read at once. */
#define ROOM_TO_STAY 0.9
#define ROOM_TO_PASS 0.97

enum lodging {
	LODGING_NONE,
	LODGING_PASSING,
	LODGING_STAYING,
};

enum lodging room_lodging(double fullness);

/* For how many milliseconds a value is stored. */
const char *room_life(enum lodging lodging);

/* Looks for idle data in a full tier, by random samples. */
struct reaper {
	struct engine_client *client; /* set by the owner; the rest starts as zeros */

	uint64_t wanted; /* bytes that were turned away */
	int64_t keep;
	char key[CHUNK_KEY_SIZE]; /* of the last of those, for its node */
	unsigned probes, failures;
	int64_t pause, due_at, freed_at;
};

/* Notes data that found no room. Up to as much is removed, of what has been idle for `keep`. */
void reaper_want(struct reaper *reaper, const char *key, uint32_t size, int64_t keep, int64_t now);

/* Whether room may yet come of it. */
bool reaper_is_hopeful(const struct reaper *reaper, int64_t now);

#endif
