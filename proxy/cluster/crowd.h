/*
 * Counts the hosts that have begun to read a version of a large file within a minute, and tells how
 * long ago the first did. Its client's thread.
 */
#ifndef PROXY_CLUSTER_CROWD_H
#define PROXY_CLUSTER_CROWD_H

#include "proxy/cluster/chunks.h"
#include "proxy/cluster/engine.h"

/* A smaller file is not worth the three commands. */
#define CROWD_MIN_SIZE (UINT64_C(8) << 20)

struct crowd {
	unsigned hosts; /* with this one; 0 if unknown */
	int64_t age;

	struct engine_client *client;
	char key[CHUNK_KEY_SIZE];
	unsigned pending;
	void (*counted)(struct crowd *crowd);
};

/* Returns false if `counted` will not be called. */
bool crowd_join(struct crowd *crowd, struct engine_client *client, const struct edition *edition,
		uint64_t host, void (*counted)(struct crowd *crowd));

#endif
