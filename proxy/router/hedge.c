#include "proxy/router/hedge.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

#define ONE_IN 20

/* What calm hours have earned must not all be spent on a NAS that has just turned slow. */
#define MAX_CREDIT (16 << 20)

#define LATE_FACTOR 4
#define QUIET_FACTOR 2
#define MIN_DELAY (50 * MILLISECOND)
#define UNMEASURED_DELAY (250 * MILLISECOND)

void
hedge_earn(struct hedge_budget *budget, uint32_t bytes)
{
	budget->credit = MIN(budget->credit + bytes / ONE_IN, MAX_CREDIT);
}

bool
hedge_affordable(const struct hedge_budget *budget)
{
	return budget->credit >= 0;
}

void
hedge_spend(struct hedge_budget *budget, uint32_t bytes)
{
	budget->credit -= bytes;
}

static int64_t
time_for(const struct candidate *link, uint64_t bytes)
{
	if (link->rate == 0)
		return UNMEASURED_DELAY;
	return MAX((int64_t)(MIN((double)bytes / link->rate, 3600) * (double)SECOND), MIN_DELAY);
}

int64_t
hedge_delay(const struct candidate *link, uint32_t bytes)
{
	return time_for(link, LATE_FACTOR * (link->outstanding + bytes));
}

int64_t
hedge_quiet_delay(const struct candidate *link, uint32_t bytes)
{
	return time_for(link, QUIET_FACTOR * (uint64_t)bytes);
}

int64_t
hedge_broken_off_delay(int64_t quiet_delay)
{
	return quiet_delay * 2 / 5;
}
