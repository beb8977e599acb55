/*
 * Counts the hosts that have begun to read a version of a large file within a minute, and tells how
 * long ago the first did. Its client's thread.
 */
#ifndef PROXY_CLUSTER_READER_COUNT_H
#define PROXY_CLUSTER_READER_COUNT_H

#include "proxy/cluster/tier_chunk.h"
#include "proxy/redis/redis_client.h"

/* A smaller file is not worth the three commands. */
#define READER_COUNT_MIN_FILE_SIZE (UINT64_C(8) << 20)

struct reader_count {
	unsigned hosts; /* with this one; 0 if unknown */
	int64_t age;

	struct redis_client *client;
	char key[CHUNK_KEY_SIZE];
	unsigned pending;
	void (*done)(struct reader_count *readers);
};

/* Returns false if `counted` will not be called. */
bool reader_count_start(struct reader_count *readers, struct redis_client *client,
			const struct tier_file *file, uint64_t run_id,
			void (*done)(struct reader_count *readers));

#endif
