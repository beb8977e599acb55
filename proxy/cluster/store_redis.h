/* Implements store.h on Redis. Call this function on the main thread. */
#ifndef PROXY_CLUSTER_STORE_REDIS_H
#define PROXY_CLUSTER_STORE_REDIS_H

#include "proxy/cluster/store.h"

struct redis;
struct redis_client;

/* `client` and `keep`, which is the setting of [cluster], must outlive the result. */
struct store_client *store_redis_new(struct redis *redis, struct redis_client *client,
				     const int64_t *keep);

#endif
