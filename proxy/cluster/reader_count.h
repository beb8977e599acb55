/*
 * Counts the hosts that have started to read one version of a large file, and finds how long ago
 * the first of them started. Each host adds itself to a Redis set that expires a minute after it
 * was created. Call this on the thread of the Redis client.
 */
#ifndef PROXY_CLUSTER_READER_COUNT_H
#define PROXY_CLUSTER_READER_COUNT_H

#include "proxy/cluster/tier_chunk.h"
#include "proxy/redis/redis_client.h"

/* For a smaller file, the count is not worth its three commands. */
#define READER_COUNT_MIN_FILE_SIZE (UINT64_C(8) << 20)

struct reader_count {
	unsigned hosts; /* including this host; 0 if unknown */
	int64_t age;    /* since the first host started */

	struct redis_client *client;
	char key[CHUNK_KEY_SIZE];
	unsigned pending;
	void (*done)(struct reader_count *readers);
};

/*
 * Adds this host to the set, and calls `done` once `hosts` and `age` are filled in. Returns false
 * if the commands could not be sent, and `done` is then not called.
 */
bool reader_count_start(struct reader_count *readers, struct redis_client *client,
			const struct tier_file *file, uint64_t run_id,
			void (*done)(struct reader_count *readers));

#endif
