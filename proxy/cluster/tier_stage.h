/*
 * The stage of the shared tier. It decides which READs may use the tier, checks the caller's
 * permission, and deletes the chunks that a WRITE makes stale. Each stage runs on its worker's
 * thread.
 */
#ifndef PROXY_CLUSTER_TIER_STAGE_H
#define PROXY_CLUSTER_TIER_STAGE_H

#include "proxy/cluster/tier.h"

/* The Redis client must be stopped before the stage is destroyed. */
struct stage *tier_stage_new(struct tier *tier, const struct export *export,
			     struct meta_export *meta_export, struct redis_client *client,
			     struct event_base *base, struct stage *next);

#endif
