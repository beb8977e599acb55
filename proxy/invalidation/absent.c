/* For a build without hiredis, which refuses [cluster]. No export has a feed there. */

#include <stddef.h>

#include "proxy/invalidation/broadcast.h"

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

struct feed *
invalidation_feed(const struct cluster *cluster, const struct export *export)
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

struct broadcast *
broadcast_new(void)
{
	return NULL;
}

void
broadcast_free(struct broadcast *broadcast)
{
	(void)broadcast;
}

void
broadcast_cover(struct broadcast *broadcast, struct feed *feed)
{
	(void)broadcast, (void)feed;
}

void
broadcast_add(struct feed *feed, const struct handle *object, ftype3 type)
{
	(void)feed, (void)object, (void)type;
}

bool
broadcast_ended(struct broadcast *broadcast, const char **trouble)
{
	(void)broadcast;
	*trouble = NULL;
	return true;
}
