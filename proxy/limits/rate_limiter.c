#include "proxy/limits/rate_limiter.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

/*
 * A limiter saves up at most this much unused time. That must exceed the lateness of a timer, or
 * the rate would fall short of the ceiling.
 */
#define BURST (50 * MILLISECOND)

double
fair_queue_start_time(const struct fair_queue *fair, unsigned class)
{
	return MAX(fair->class_times[class], fair->virtual_time);
}

void
fair_queue_charge(struct fair_queue *fair, unsigned class, double amount)
{
	fair->virtual_time = fair_queue_start_time(fair, class);
	fair->class_times[class] = fair->virtual_time + amount;
}

int64_t
rate_limiter_duration(const struct rate_limiter *limiter, uint64_t units)
{
	if (limiter->per_second == CONFIG_UNLIMITED)
		return 0;
	return (int64_t)((double)units * (double)SECOND / (double)limiter->per_second);
}

bool
rate_limiter_allows(struct rate_limiter *limiter, int64_t now)
{
	if (limiter->next_at <= now)
		return true;
	limiter->fair.congested_at = now;
	return false;
}

void
rate_limiter_charge(struct rate_limiter *limiter, uint64_t units, int64_t now)
{
	limiter->next_at =
		MAX(limiter->next_at, now - BURST) + rate_limiter_duration(limiter, units);
}

void
rate_limiter_refund(struct rate_limiter *limiter, uint64_t units)
{
	limiter->next_at -= rate_limiter_duration(limiter, units);
}
