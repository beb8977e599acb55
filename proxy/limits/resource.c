#include "proxy/limits/resource.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

/* What a pause may be made up for. It must outlast a late timer, or the rate falls short. */
#define BURST (50 * MILLISECOND)

double
turns_time(const struct turns *turns, unsigned class)
{
	return MAX(turns->times[class], turns->clock);
}

void
turns_take(struct turns *turns, unsigned class, double amount)
{
	turns->clock = turns_time(turns, class);
	turns->times[class] = turns->clock + amount;
}

int64_t
ceiling_time(const struct ceiling *ceiling, uint64_t units)
{
	if (ceiling->per_second == CONFIG_UNLIMITED)
		return 0;
	return (int64_t)((double)units * (double)SECOND / (double)ceiling->per_second);
}

bool
ceiling_is_open(struct ceiling *ceiling, int64_t now)
{
	if (ceiling->paid_at <= now)
		return true;
	ceiling->turns.full_at = now;
	return false;
}

void
ceiling_charge(struct ceiling *ceiling, uint64_t units, int64_t now)
{
	ceiling->paid_at = MAX(ceiling->paid_at, now - BURST) + ceiling_time(ceiling, units);
}

void
ceiling_refund(struct ceiling *ceiling, uint64_t units)
{
	ceiling->paid_at -= ceiling_time(ceiling, units);
}
