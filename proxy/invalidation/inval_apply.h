/*
 * Applies an invalidation event to the caches of this host, those of its kernel included. Only the
 * main thread may call this.
 */
#ifndef PROXY_INVALIDATION_INVAL_APPLY_H
#define PROXY_INVALIDATION_INVAL_APPLY_H

#include "proxy/invalidation/inval_event.h"

/* The caches of one export. */
struct inval_caches {
	const struct export *export;
	struct meta_export *meta_export;
	struct blocks *blocks;
};

void inval_apply(const struct inval_caches *caches, const struct inval_event *event);

#endif
