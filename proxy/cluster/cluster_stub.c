/*
 * Replaces cluster.c in a build without hiredis. Such a build rejects a [cluster] section, so
 * `cluster` is always NULL.
 */

#include "proxy/cluster/cluster.h"

struct cluster *
cluster_open(struct event_base *base, const struct config_cluster *config,
	     const struct cluster_keys *keys)
{
	(void)base, (void)config, (void)keys;
	return NULL;
}

bool
cluster_close(struct cluster *cluster)
{
	(void)cluster;
	return true;
}

void
cluster_update(struct cluster *cluster, const struct config_cluster *config,
	       const struct cluster_keys *keys)
{
	(void)cluster, (void)config, (void)keys;
}

void
cluster_stop_client(struct cluster *cluster, struct event_base *base)
{
	(void)cluster, (void)base;
}

uint64_t
cluster_capacity(const struct cluster *cluster)
{
	(void)cluster;
	return 0;
}

struct stage *
cluster_add_stage(struct cluster *cluster, const struct export *export,
		  struct meta_export *meta_export, struct event_base *base, struct stage *next)
{
	(void)cluster, (void)export, (void)meta_export, (void)base;
	return next;
}

json_t *
cluster_report(const struct cluster *cluster, json_t *warnings)
{
	(void)cluster, (void)warnings;
	return NULL;
}
