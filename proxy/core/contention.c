#include "proxy/core/contention.h"

void
contention_record(struct contention *contention, unsigned id, int64_t now)
{
	if (id != contention->last_id)
		contention->other_at = contention->last_at;
	contention->last_id = id;
	contention->last_at = now;
}

bool
contention_exists(const struct contention *contention, int64_t window, int64_t now)
{
	return contention->other_at != 0 && now - contention->other_at < window;
}
