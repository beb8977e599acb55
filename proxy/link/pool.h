/* One worker's connections to the links of one export, opened as load needs them. */
#ifndef PROXY_LINK_POOL_H
#define PROXY_LINK_POOL_H

#include <event2/event.h>

#include "proxy/link/channel.h"
#include "proxy/link/link.h"

struct pool;

struct pool *pool_new(struct event_base *base, struct linkset *links,
		      const struct config_export *config, unsigned workers);

/* Gives back every call, but for those on connections that it has retired. */
void pool_free(struct pool *pool);

/* False for a moment after this worker's connection to the link has failed. */
bool pool_ready(const struct pool *pool, unsigned link, int64_t now);

/* Returns the connection for the next call, or NULL if none can be made. The link is then not
 * ready. */
struct channel *pool_connection(struct pool *pool, unsigned link, enum lane lane);

/* Retires the link's connections that hold mutations: see channel_retire(). */
void pool_abandon_mutations(struct pool *pool, unsigned link);

/* Retires the connections of links that are down, and those that are stalled or idle. */
void pool_tick(struct pool *pool, int64_t now);

#endif
