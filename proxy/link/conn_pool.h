/* One worker's connections to the links of one export, opened as load needs them. */
#ifndef PROXY_LINK_CONN_POOL_H
#define PROXY_LINK_CONN_POOL_H

#include <event2/event.h>

#include "proxy/link/link.h"
#include "proxy/link/nas_conn.h"

struct conn_pool;

struct conn_pool *conn_pool_new(struct event_base *base, struct linkset *links,
				const struct config_export *config, unsigned workers);

/* Gives back every call, but for those on connections that it has retired. */
void conn_pool_free(struct conn_pool *pool);

/* False for a moment after this worker's connection to the link has failed. */
bool conn_pool_ready(const struct conn_pool *pool, unsigned link, int64_t now);

/* Returns the connection for the next call, or NULL if none can be made. The link is then not
 * ready. */
struct nas_conn *conn_pool_get(struct conn_pool *pool, unsigned link, enum io_class io_class);

/* Retires the link's connections that hold mutations: see nas_conn_retire(). */
void conn_pool_abandon_mutations(struct conn_pool *pool, unsigned link);

/* Retires the connections of links that are down, and those that are stalled or idle. */
void conn_pool_tick(struct conn_pool *pool, int64_t now);

#endif
