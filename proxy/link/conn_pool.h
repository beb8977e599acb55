/*
 * One worker's connections to the NAS, which all exports share. The pool opens connections as the
 * load grows, closes idle ones, and retires those that conn_health.h finds stalled. It reports
 * failures to the link monitor through the shared_link.
 *
 * If a link has several connections, the first carries small calls and COMMITs, and the others
 * carry large READs and WRITEs, so that metadata calls never queue behind bulk data.
 *
 * A link's `max_conns` stops a worker from opening a second connection, but not a first, which a
 * call for that node may need. Under such a limit a new connection carries calls only after it has
 * answered a ping, so that the NAS's refusal leaves no mutation in doubt.
 *
 * Only the worker that owns a pool may use it.
 */
#ifndef PROXY_LINK_CONN_POOL_H
#define PROXY_LINK_CONN_POOL_H

#include <event2/event.h>

#include "proxy/link/meter.h"
#include "proxy/link/nas_conn.h"
#include "proxy/link/shared_link.h"

struct conn_pool;

/* Each link's `connections` setting is divided among the `workers`. */
struct conn_pool *conn_pool_new(struct event_base *base, unsigned workers);

/*
 * Closes the connections and completes their calls, whichever export they belong to. Retired
 * connections are not affected. No connection may be requested afterwards.
 */
void conn_pool_stop(struct conn_pool *pool);
bool conn_pool_is_stopped(const struct conn_pool *pool);

/* The pool must have been stopped. */
void conn_pool_free(struct conn_pool *pool);

/*
 * Returns false during the backoff after a connection to the link has failed, while its only
 * connection awaits a first ping, and after a reset of the link until the next conn_pool_tick().
 */
bool conn_pool_ready(const struct conn_pool *pool, const struct shared_link *link, int64_t now);

/* Returns false if a call on the link would need a connection beyond its `max_conns`. */
bool conn_pool_has_room(const struct conn_pool *pool, const struct shared_link *link);

/*
 * Returns the connection for the next call, which may still be connecting. Returns NULL if there is
 * none, and conn_pool_ready() is then false for a while.
 */
struct nas_conn *conn_pool_get(struct conn_pool *pool, struct shared_link *link,
			       enum io_class io_class);

/* Calls nas_conn_retire() on each of the link's connections that holds a mutation. */
void conn_pool_abandon_mutations(struct conn_pool *pool, const struct shared_link *link);

/* Retires the connections that are stalled or idle, or whose link has been reset. */
void conn_pool_tick(struct conn_pool *pool, int64_t now);

#endif
