/*
 * Publishes the invalidation events of one `nfsplus refresh --cluster`, and tracks whether Redis
 * has accepted them. Only the main thread may call these functions.
 */
#ifndef PROXY_INVALIDATION_CLUSTER_REFRESH_H
#define PROXY_INVALIDATION_CLUSTER_REFRESH_H

#include "nfs/handle.h"
#include "proxy/invalidation/invalidation.h"

struct cluster_refresh;

struct cluster_refresh *cluster_refresh_new(void);
void cluster_refresh_free(struct cluster_refresh *refresh);

/*
 * Call this before a path in the export is looked up. The directories on the way are then
 * invalidated on the other hosts too.
 */
void cluster_refresh_add_export(struct cluster_refresh *refresh, struct inval_export *inval);

/* Queues the invalidation of the object that a path resolved to, and of everything below it. */
void cluster_refresh_add_object(struct inval_export *inval, const struct handle *object,
				ftype3 type);

/*
 * Call this repeatedly after the last object was added, until it returns true, which takes a few
 * seconds at most. *errmsg is then NULL on success. Otherwise it says why publishing failed, and is
 * valid until `refresh` is freed.
 */
bool cluster_refresh_poll(struct cluster_refresh *refresh, const char **errmsg);

#endif
