/*
 * This host's part in a fleet: the engine, the fleet's secret, and what is built on them. Without
 * [cluster] there is none, and all that takes one but cluster_client() accepts NULL. Main thread.
 */
#ifndef PROXY_CLUSTER_CLUSTER_H
#define PROXY_CLUSTER_CLUSTER_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/tls/cluster_keys.h"

struct meta_export;

#define CLUSTER_MAX_REPORTERS 4

/* Returns an object, whose fields join those of `cluster` in the status. */
typedef json_t *cluster_reporter(void *context);

/* Workers may read the first fields. A reload changes `secret` and `keep`, while they rest. */
struct cluster {
	struct redis *redis;
	uint64_t run_id; /* random, and so this run's alone */
	struct cluster_secret secret;
	int64_t keep, timeout;

	struct tier *tier;
	struct invalidation *invalidation;
	struct {
		struct event_base *base;
		struct redis_client *client;
	} loops[CONFIG_MAX_THREADS + 1];
	size_t loop_count;
	struct {
		cluster_reporter *report;
		void *context;
	} reporters[CLUSTER_MAX_REPORTERS];
	size_t reporter_count;
};

/* Returns NULL for no `config`. The engine is looked after on `base`, with timers of its own. */
struct cluster *cluster_open(struct event_base *base, const struct config_cluster *config,
			     const struct cluster_keys *keys);

/* After the workers have ended. Returns false, and frees nothing, if a DNS look-up is stuck. */
bool cluster_close(struct cluster *cluster);

/* While the workers rest. With no `keys`, it goes on logging in as before. */
void cluster_update(struct cluster *cluster, const struct config_cluster *config,
		    const struct cluster_keys *keys);

/* A worker's loop, or the main one, has one client. It lasts until cluster_close(). */
struct redis_client *cluster_client(struct cluster *cluster, struct event_base *base);

/* Stops the client of a loop that has ended, while all of that loop's stages still stand. */
void cluster_stop_client(struct cluster *cluster, struct event_base *base);

/* The bytes that the tier may keep on the nodes in use; 0 while the engine is down. */
uint64_t cluster_capacity(const struct cluster *cluster);

/* Returns `next` for an export with no `cluster_name`, or no volume. */
struct stage *cluster_add_stage(struct cluster *cluster, const struct export *export,
				struct meta_export *meta_export, struct event_base *base,
				struct stage *next);

void cluster_add_reporter(struct cluster *cluster, cluster_reporter *report, void *context);

/* Returns the status's `cluster`, or NULL, and adds to the array of warnings. */
json_t *cluster_report(const struct cluster *cluster, json_t *warnings);

#endif
