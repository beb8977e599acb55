#include "proxy/router/hedge.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

#define ONE_IN 20

/* What calm hours have earned must not all be spent on a NAS that has just turned slow. */
#define MAX_CREDIT (16 << 20)

#define LATE_FACTOR 4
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

int64_t
hedge_delay(const struct candidate *link, uint32_t bytes)
{
	double seconds;

	if (link->rate == 0)
		return UNMEASURED_DELAY;
	seconds = MIN(LATE_FACTOR * (double)(link->outstanding + bytes) / link->rate, 3600);
	return MAX((int64_t)(seconds * (double)SECOND), MIN_DELAY);
}
