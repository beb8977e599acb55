#include "proxy/link/conn_limit.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

/* Closings that are further apart than this are unrelated. */
#define SERIES_TIME MINUTE

/* While nothing is closed, the limit rises by one at each interval, until it is lifted. */
#define RAISE_INTERVAL MINUTE
#define LIFT_AFTER (10 * MINUTE)

unsigned
conn_limit_get(const struct conn_limit *limit, int64_t now)
{
	if (limit->lowered_at == 0 || now - limit->lowered_at >= LIFT_AFTER)
		return CONNS_UNLIMITED;
	return limit->lowered_to + (unsigned)((now - limit->lowered_at) / RAISE_INTERVAL);
}

/*
 * When an address moves to another node, all its connections break, but each only when it is next
 * used. So a series lowers the limit only once it reaches a connection that is newer than its
 * start.
 */
void
conn_limit_record(struct conn_limit *limit, int64_t opened_at, unsigned survivors, int64_t now)
{
	unsigned current = conn_limit_get(limit, now);

	if (limit->first_closed_at == 0 ||
	    now - MAX(limit->first_closed_at, limit->lowered_at) >= SERIES_TIME) {
		limit->first_closed_at = now;
	} else if (opened_at >= limit->first_closed_at) {
		limit->lowered_to = MAX(MIN(current - 1, survivors), 1);
		limit->lowered_at = now;
	}
}
