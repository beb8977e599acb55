/*
 * A client for a set of memcached nodes. This directory knows nothing of NFS or of what is stored.
 *
 * A struct memcached (memcached_node.h) holds what all threads share. A monitor on the loop given
 * to memcached_open() resolves the names of the nodes, probes the nodes and makes room on them.
 * Call these functions on that loop's thread, which in the daemon is the main thread.
 */
#ifndef PROXY_MEMCACHED_MEMCACHED_H
#define PROXY_MEMCACHED_MEMCACHED_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/config/config.h"

/* Says which values may be deleted to make room; see memcached_evictor.h. */
struct memcached_eviction {
	const char *prefix; /* of their keys; must be a constant */
	int64_t ttl;        /* that they are stored with, and that a read renews */
	int64_t min_age;    /* since the last renewal */
};

struct memcached;

/* Starts to probe the nodes in config->memcached, and returns without waiting for them. */
struct memcached *memcached_open(struct event_base *base, const struct config_cluster *config);

/* All clients must have been freed. Returns false, and frees nothing, if a DNS lookup is stuck. */
bool memcached_close(struct memcached *memcached);

/* Replaces the list of nodes and the timeout. The workers must be paused. */
void memcached_update(struct memcached *memcached, const struct config_cluster *config);

/* Until this is called, nothing is deleted. */
void memcached_set_eviction(struct memcached *memcached, struct memcached_eviction eviction);

/* Returns the sum of the capacities of the nodes that are in use, in bytes. */
uint64_t memcached_capacity(const struct memcached *memcached);

/*
 * Returns the state of the nodes as a JSON object for the status, and appends to `warnings`. If
 * there are more than `max_listed` nodes, it lists only those that have failed, and as many at
 * most.
 */
json_t *memcached_report(struct memcached *memcached, size_t max_listed, json_t *warnings);

/* Returns the names that have no address yet, as nodes of the status. */
json_t *memcached_unresolved_names(const struct memcached *memcached);

#endif
