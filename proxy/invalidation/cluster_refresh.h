/* The news of one `refresh --cluster`, and whether it has been published. Main thread. */
#ifndef PROXY_INVALIDATION_CLUSTER_REFRESH_H
#define PROXY_INVALIDATION_CLUSTER_REFRESH_H

#include "proxy/invalidation/invalidation.h"

struct cluster_refresh;

struct cluster_refresh *cluster_refresh_new(void);
void cluster_refresh_free(struct cluster_refresh *refresh);

/* Before a path of that export is walked, as the directories on the way are part of the news. */
void cluster_refresh_add_export(struct cluster_refresh *refresh, struct inval_export *inval);

/* What a path has led to. */
void cluster_refresh_add_object(struct inval_export *inval, const struct handle *object,
				ftype3 type);

/*
 * To be repeated, for a few seconds at most. Then *trouble is NULL, or says why not all is
 * published and lasts as long as the broadcast.
 */
bool cluster_refresh_poll(struct cluster_refresh *refresh, const char **errmsg);

#endif
