#include "proxy/cluster/tier_retention.h"

/* Even RETAIN_LONG expires. Otherwise a large tier would keep old versions forever. */
#define LONG_TTL STORE_MAX_TTL
#define SHORT_TTL (10 * SECOND)

/*
 * On a node with disks, a value with a short TTL stays in memory. These are the shares of that
 * memory up to which such values are stored. Replicas get less, as hosts can do without them.
 */
#define MAX_BACKLOG_SHORT_TTL 0.75
#define MAX_BACKLOG_REPLICA 0.3

enum tier_retention
tier_retention_available(struct store_room room)
{
	if (room.fullness < TIER_FULLNESS_LONG_TTL && !room.busy)
		return RETAIN_LONG;
	if (room.fullness < TIER_FULLNESS_SHORT_TTL && room.backlog < MAX_BACKLOG_SHORT_TTL)
		return RETAIN_SHORT;
	return RETAIN_NONE;
}

bool
tier_retention_allows_replica(struct store_room room)
{
	return room.fullness < TIER_FULLNESS_SHORT_TTL && room.backlog < MAX_BACKLOG_REPLICA;
}

int64_t
tier_retention_ttl(enum tier_retention retention)
{
	return retention == RETAIN_LONG ? LONG_TTL : SHORT_TTL;
}
