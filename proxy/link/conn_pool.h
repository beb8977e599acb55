/*
 * One worker's connections to the links of one export. The pool opens connections as the load
 * grows, closes idle ones, and retires those that conn_health.h finds stalled. It reports failures
 * to the monitor through link_report_error().
 *
 * If a link has several connections, the first carries small calls and COMMITs, and the others
 * carry large READs and WRITEs, so that metadata calls never queue behind bulk data.
 *
 * Only the worker that owns a pool may use it. The `link` arguments are indexes into the linkset.
 */
#ifndef PROXY_LINK_CONN_POOL_H
#define PROXY_LINK_CONN_POOL_H

#include <event2/event.h>

#include "proxy/link/link.h"
#include "proxy/link/nas_conn.h"

struct conn_pool;

/* The export's `connections` setting is divided among the `workers`. */
struct conn_pool *conn_pool_new(struct event_base *base, struct linkset *links,
				const struct config_export *config, unsigned workers);

/* Closes the connections and completes their calls. Retired connections are not affected. */
void conn_pool_free(struct conn_pool *pool);

/*
 * Returns false during the backoff after a connection to the link has failed, and after a reset of
 * the link until the next conn_pool_tick().
 */
bool conn_pool_ready(const struct conn_pool *pool, unsigned link, int64_t now);

/*
 * Returns the connection for the next call, which may still be connecting. Returns NULL if none can
 * be opened, and conn_pool_ready() is then false for a while.
 */
struct nas_conn *conn_pool_get(struct conn_pool *pool, unsigned link, enum io_class io_class);

/* Calls nas_conn_retire() on each of the link's connections that holds a mutation. */
void conn_pool_abandon_mutations(struct conn_pool *pool, unsigned link);

/* Retires the connections that are stalled or idle, or whose link has been reset. */
void conn_pool_tick(struct conn_pool *pool, int64_t now);

#endif
