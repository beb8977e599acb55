/*
 * What a host needs in order to work with the other hosts: the connections to Redis and memcached,
 * the shared secret and the shared tier. proxy/invalidation builds on it too.
 *
 * Without a [cluster] section there is no struct cluster, and every function except those that
 * return a client accepts NULL. Only the main thread may call these functions.
 */
#ifndef PROXY_CLUSTER_CLUSTER_H
#define PROXY_CLUSTER_CLUSTER_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/tls/cluster_keys.h"

struct meta_export;

/* Workers read only `secret`, which a reload changes while they are paused. */
struct cluster {
	struct redis *redis; /* or NULL; has the invalidations, and the tier without memcached */
	struct memcached *memcached; /* or NULL */
	uint64_t run_id;             /* random; identifies this run of the daemon to other hosts */
	struct cluster_secret secret;

	struct tier *tier;
	struct invalidation *invalidation;
	struct shared_meta *shared_meta;
	struct cluster_loop {
		struct event_base *base;
		struct redis_client *redis; /* NULL without Redis */
		struct store_client *store;
	} loops[CONFIG_MAX_THREADS + 1];
	size_t loop_count;
};

/* Returns NULL if `config` is NULL. The nodes are monitored on `base`. */
struct cluster *cluster_open(struct event_base *base, const struct config_cluster *config,
			     const struct cluster_keys *keys);

/* The workers must have ended. Returns false if a DNS lookup is stuck. */
bool cluster_close(struct cluster *cluster);

/*
 * Applies a reload while the workers are paused. If `keys` is NULL, the secret and the settings of
 * the Redis connections stay as they are.
 */
void cluster_update(struct cluster *cluster, const struct config_cluster *config,
		    const struct cluster_keys *keys);

/*
 * These return the clients of the loop `base`, creating them on first use. cluster_close() frees
 * them. cluster_client() returns NULL without Redis.
 */
struct redis_client *cluster_client(struct cluster *cluster, struct event_base *base);
struct store_client *cluster_store_client(struct cluster *cluster, struct event_base *base);

/*
 * Stops the clients of a loop that has ended. Call this before destroying the loop's stages,
 * because the callbacks of the pending commands still use them.
 */
void cluster_stop_client(struct cluster *cluster, struct event_base *base);

/* Returns how many bytes the tier may keep on the nodes in use, which is 0 while all are down. */
uint64_t cluster_capacity(const struct cluster *cluster);

/*
 * Adds the tier's stage above `next`. Returns `next` itself if the export has no `cluster_name` or
 * no metadata cache.
 */
struct stage *cluster_add_stage(struct cluster *cluster, const struct export *export,
				struct meta_export *meta_export, struct event_base *base,
				struct stage *next);

/* Returns the `cluster` object of the status, or NULL without a cluster. Appends to `warnings`. */
json_t *cluster_report(const struct cluster *cluster, json_t *warnings);

#endif
