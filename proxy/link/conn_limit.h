/*
 * Decides how many connections the workers may have on a link whose server keeps closing them. A
 * server with too many connections closes its oldest, as Linux's nfsd does, or each new one, as
 * Ganesha does. Neither says why, so any repeated closing counts.
 *
 * The limit drops to the number of connections that survive, and then rises slowly. These functions
 * do no I/O and read no clock. The daemon calls them only on the main thread.
 */
#ifndef PROXY_LINK_CONN_LIMIT_H
#define PROXY_LINK_CONN_LIMIT_H

#include <limits.h>
#include <stdint.h>

#define CONNS_UNLIMITED UINT_MAX

/* All zeros means no limit. */
struct conn_limit {
	int64_t first_closed_at; /* when the current series of closings began, or 0 */
	int64_t lowered_at;      /* or 0 */
	unsigned lowered_to;
};

/*
 * Records that a server which is still reachable has closed a connection. `opened_at` is when that
 * was opened, and `survivors` is the number of connections that the workers have left.
 */
void conn_limit_record(struct conn_limit *limit, int64_t opened_at, unsigned survivors,
		       int64_t now);

/* Returns at least 1, or CONNS_UNLIMITED. The connection for probes does not count. */
unsigned conn_limit_get(const struct conn_limit *limit, int64_t now);

#endif
