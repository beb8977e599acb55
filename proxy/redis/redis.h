/*
 * A client for Redis or Valkey, standalone or Cluster. This directory knows nothing of NFS or of
 * what is stored. Commands are sent through redis_client.h.
 *
 * A struct redis holds what all threads share: the nodes, their states and the slot map. A monitor
 * on the loop given to redis_open() keeps those up to date. Call these functions on that loop's
 * thread, which in the daemon is the main thread.
 */
#ifndef PROXY_REDIS_REDIS_H
#define PROXY_REDIS_REDIS_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/tls/cluster_keys.h"

/* Starts to probe the `servers` of `config`, and returns without waiting for them. */
struct redis *redis_open(struct event_base *base, const struct config_cluster *config,
			 const struct cluster_keys *keys);

/* All clients must have been freed. Returns false, and frees nothing, if a DNS lookup is stuck. */
bool redis_close(struct redis *redis);

/* Replaces the login, the TLS settings and the timeout. The workers must be paused. */
void redis_update(struct redis *redis, const struct config_cluster *config,
		  const struct cluster_keys *keys);

/* Returns the sum of the memory limits of the primaries that are in use, in bytes. */
uint64_t redis_capacity(const struct redis *redis);

/* Returns the state of Redis as a JSON object for the status, and appends to `warnings`. */
json_t *redis_report(struct redis *redis, json_t *warnings);

/*
 * Returns the fraction of its memory limit that the key's node uses, including what this host has
 * sent since the node's last INFO. Returns 1 if the node is unknown or has just replied OOM. Any
 * thread may call this.
 */
double redis_fullness(struct redis *redis, const char *key);

#endif
