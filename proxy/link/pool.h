/* One worker's connections to the links of one export, opened as load needs them. */
#ifndef PROXY_LINK_POOL_H
#define PROXY_LINK_POOL_H

#include <event2/event.h>

#include "proxy/link/exchange.h"
#include "proxy/link/link.h"

struct pool;

struct pool *pool_new(struct event_base *base, struct linkset *links,
		      const struct config_export *config, unsigned workers);

/* Gives back every call. */
void pool_free(struct pool *pool);

/* False for a moment after this worker's connection to the link has failed. */
bool pool_ready(const struct pool *pool, unsigned link, int64_t now);

/* Returns false if no connection can be made; the link is then not ready. */
bool pool_send(struct pool *pool, unsigned link, enum lane lane, struct exchange *exchange);

/* Resets the connections of abandoned links, and those that are stalled or idle. */
void pool_tick(struct pool *pool, int64_t now);

#endif
