/* Starts, watches and reports on the engine. Main thread. */
#ifndef PROXY_REDIS_REDIS_H
#define PROXY_REDIS_REDIS_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/tls/cluster_keys.h"

struct redis *redis_open(struct event_base *base, const struct config_cluster *config,
			 const struct cluster_keys *keys);

/* After its clients. Returns false, and frees nothing, if a DNS look-up is stuck. */
bool redis_close(struct redis *redis);

/* While the workers rest. */
void redis_update(struct redis *redis, const struct config_cluster *config,
		  const struct cluster_keys *keys);

/* The memory that the primaries in use may fill together. */
uint64_t redis_capacity(const struct redis *redis);

/* Also adds to the array of warnings. */
json_t *redis_report(struct redis *redis, json_t *warnings);

#endif
