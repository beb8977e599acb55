#include "proxy/router/hedge.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

#define CREDIT_DIVISOR 20

/* What calm hours have earned must not all be spent on a NAS that has just turned slow. */
#define MAX_CREDIT (16 << 20)

#define LATE_FACTOR 4
#define IDLE_FACTOR 2
#define MIN_DELAY (50 * MILLISECOND)
#define UNMEASURED_DELAY (250 * MILLISECOND)

void
hedge_add_credit(struct hedge_budget *budget, uint32_t bytes)
{
	budget->credit = MIN(budget->credit + bytes / CREDIT_DIVISOR, MAX_CREDIT);
}

bool
hedge_has_credit(const struct hedge_budget *budget)
{
	return budget->credit >= 0;
}

void
hedge_charge(struct hedge_budget *budget, uint32_t bytes)
{
	budget->credit -= bytes;
}

static int64_t
transfer_time(const struct link_candidate *link, uint64_t bytes)
{
	if (link->rate == 0)
		return UNMEASURED_DELAY;
	return MAX((int64_t)(MIN((double)bytes / link->rate, 3600) * (double)SECOND), MIN_DELAY);
}

int64_t
hedge_delay(const struct link_candidate *link, uint32_t bytes)
{
	return transfer_time(link, LATE_FACTOR * (link->outstanding + bytes));
}

int64_t
hedge_idle_delay(const struct link_candidate *link, uint32_t bytes)
{
	return transfer_time(link, IDLE_FACTOR * (uint64_t)bytes);
}

int64_t
hedge_mid_reply_delay(int64_t idle_delay)
{
	return idle_delay * 2 / 5;
}
