/*
 * Replaces invalidation.c and cluster_refresh.c in a build without hiredis. Such a build rejects a
 * [cluster] section, so no export has a struct inval_export.
 */

#include <stddef.h>

#include "proxy/invalidation/cluster_refresh.h"

void
invalidation_open(struct cluster *cluster, struct event_base *base, const char *state_dir,
		  struct meta *meta, struct blocks *blocks)
{
	(void)cluster, (void)base, (void)state_dir, (void)meta, (void)blocks;
}

void
invalidation_add_export(struct cluster *cluster, const struct export *export)
{
	(void)cluster, (void)export;
}

struct inval_export *
invalidation_find_export(const struct cluster *cluster, const struct export *export)
{
	(void)cluster, (void)export;
	return NULL;
}

struct change_history *
invalidation_find_history(const struct cluster *cluster, const struct export *export)
{
	(void)cluster, (void)export;
	return NULL;
}

struct stage *
invalidation_add_stage(struct cluster *cluster, const struct export *export, struct stage *next)
{
	(void)cluster, (void)export;
	return next;
}

void
invalidation_stop(struct cluster *cluster)
{
	(void)cluster;
}

bool
invalidation_flushed(struct cluster *cluster)
{
	(void)cluster;
	return true;
}

void
invalidation_close(struct cluster *cluster, const char *state_dir)
{
	(void)cluster, (void)state_dir;
}

void
invalidation_report(const struct cluster *cluster, json_t *status)
{
	(void)cluster, (void)status;
}

struct cluster_refresh *
cluster_refresh_new(void)
{
	return NULL;
}

void
cluster_refresh_free(struct cluster_refresh *refresh)
{
	(void)refresh;
}

void
cluster_refresh_add_export(struct cluster_refresh *refresh, struct inval_export *inval)
{
	(void)refresh, (void)inval;
}

void
cluster_refresh_add_object(struct inval_export *inval, const struct handle *object, ftype3 type)
{
	(void)inval, (void)object, (void)type;
}

bool
cluster_refresh_poll(struct cluster_refresh *refresh, const char **errmsg)
{
	(void)refresh;
	*errmsg = NULL;
	return true;
}
