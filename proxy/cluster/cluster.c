#include "proxy/cluster/cluster.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/cluster/store_memcached.h"
#include "proxy/cluster/store_redis.h"
#include "proxy/cluster/tier_retention.h"
#include "proxy/cluster/tier_stage.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"
#include "proxy/redis/redis.h"
#include "proxy/redis/redis_client.h"

/* With a node on each of a thousand hosts, listing them all would make a million time series. */
#define MAX_LISTED_NODES 64

struct cluster *
cluster_open(struct event_base *base, const struct config_cluster *config,
	     const struct cluster_keys *keys)
{
	struct cluster *cluster;

	if (config == NULL)
		return NULL;
	cluster = NEW(struct cluster);
	if (config->servers.count > 0)
		cluster->redis = redis_open(base, config, keys);
	if (config->memcached.count > 0) {
		cluster->memcached = memcached_open(base, config);
		memcached_set_eviction(cluster->memcached, store_memcached_eviction(config->keep));
	}
	cluster->run_id = random_u64();
	cluster->secret = keys->secret;
	cluster->tier = NEW(struct tier);
	*cluster->tier = (struct tier){ .secret = &cluster->secret,
					.run_id = cluster->run_id,
					.keep = config->keep,
					.timeout = config->timeout };
	return cluster;
}

bool
cluster_close(struct cluster *cluster)
{
	if (cluster == NULL)
		return true;
	while (cluster->loop_count > 0) {
		struct cluster_loop *loop = &cluster->loops[--cluster->loop_count];

		loop->store->ops->destroy(loop->store);
		if (loop->redis != NULL)
			redis_client_free(loop->redis);
	}
	if (cluster->redis != NULL && !redis_close(cluster->redis))
		return false;
	cluster->redis = NULL;
	if (cluster->memcached != NULL && !memcached_close(cluster->memcached))
		return false;
	explicit_bzero(&cluster->secret, sizeof(cluster->secret));
	free(cluster->tier);
	free(cluster);
	return true;
}

void
cluster_update(struct cluster *cluster, const struct config_cluster *config,
	       const struct cluster_keys *keys)
{
	if (cluster == NULL)
		return;
	cluster->tier->keep = config->keep;
	cluster->tier->timeout = config->timeout;
	if (keys != NULL)
		cluster->secret = keys->secret;
	if (keys != NULL && cluster->redis != NULL)
		redis_update(cluster->redis, config, keys);
	if (cluster->memcached != NULL) {
		memcached_update(cluster->memcached, config);
		memcached_set_eviction(cluster->memcached, store_memcached_eviction(config->keep));
	}
}

static struct cluster_loop *
get_loop(struct cluster *cluster, struct event_base *base)
{
	struct cluster_loop *loop;

	for (size_t i = 0; i < cluster->loop_count; i++)
		if (cluster->loops[i].base == base)
			return &cluster->loops[i];
	assert(cluster->loop_count <= CONFIG_MAX_THREADS);
	loop = &cluster->loops[cluster->loop_count++];
	loop->base = base;
	if (cluster->redis != NULL)
		loop->redis = redis_client_new(cluster->redis, base);
	if (cluster->memcached != NULL)
		loop->store = store_memcached_new(cluster->memcached, base, &cluster->tier->keep);
	else
		loop->store = store_redis_new(cluster->redis, loop->redis, &cluster->tier->keep);
	return loop;
}

struct redis_client *
cluster_client(struct cluster *cluster, struct event_base *base)
{
	return get_loop(cluster, base)->redis;
}

struct store_client *
cluster_store_client(struct cluster *cluster, struct event_base *base)
{
	return get_loop(cluster, base)->store;
}

void
cluster_stop_client(struct cluster *cluster, struct event_base *base)
{
	for (size_t i = 0; cluster != NULL && i < cluster->loop_count; i++) {
		struct cluster_loop *loop = &cluster->loops[i];

		if (loop->base != base)
			continue;
		loop->store->ops->stop(loop->store);
		if (loop->redis != NULL)
			redis_client_stop(loop->redis);
	}
}

uint64_t
cluster_capacity(const struct cluster *cluster)
{
	uint64_t capacity;

	if (cluster == NULL)
		return 0;
	capacity = cluster->memcached != NULL ? memcached_capacity(cluster->memcached)
					      : redis_capacity(cluster->redis);
	return (uint64_t)((double)capacity * TIER_FULLNESS_LONG_TTL);
}

struct stage *
cluster_add_stage(struct cluster *cluster, const struct export *export,
		  struct meta_export *meta_export, struct event_base *base, struct stage *next)
{
	if (cluster == NULL || export->config->cluster_name == NULL || meta_export == NULL)
		return next;
	return tier_stage_new(cluster->tier, export, meta_export,
			      cluster_store_client(cluster, base), base, next);
}

static void
add_tier_stats(json_t *report, const struct tier *tier)
{
	/* clang-format off */
	json_t *stats = must(json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
				       "hits", (json_int_t)tier->hits,
				       "misses", (json_int_t)tier->misses,
				       "hit_bytes", (json_int_t)tier->hit_bytes,
				       "stored_bytes", (json_int_t)tier->stored_bytes,
				       "not_admitted", (json_int_t)tier->not_admitted,
				       "waits", (json_int_t)tier->waits,
				       "rejected", (json_int_t)tier->rejected));
	/* clang-format on */

	json_object_update(report, stats);
	json_decref(stats);
}

json_t *
cluster_report(const struct cluster *cluster, json_t *warnings)
{
	json_t *report;

	if (cluster == NULL)
		return NULL;
	if (cluster->memcached == NULL) {
		report = redis_report(cluster->redis, warnings);
	} else {
		report = memcached_report(cluster->memcached, MAX_LISTED_NODES, warnings);
		if (cluster->redis != NULL)
			json_object_set_new(report, "redis",
					    redis_report(cluster->redis, warnings));
	}
	add_tier_stats(report, cluster->tier);
	return report;
}
