/* Implements store.h on memcached. Call these functions on the main thread. */
#ifndef PROXY_CLUSTER_STORE_MEMCACHED_H
#define PROXY_CLUSTER_STORE_MEMCACHED_H

#include "proxy/cluster/store.h"
#include "proxy/memcached/memcached.h"

/* `keep`, which is the setting of [cluster], must outlive the result. */
struct store_client *store_memcached_new(struct memcached *memcached, struct event_base *base,
					 const int64_t *keep);

/* Returns which values the nodes may lose to make room. */
struct memcached_eviction store_memcached_eviction(int64_t keep);

#endif
