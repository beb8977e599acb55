#include "proxy/router/hedge.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

/* A call earns 1/20 of its bytes as credit. */
#define CREDIT_DIVISOR 20

/* The cap keeps hours of credit from being spent at once on a NAS that has become slow. */
#define MAX_CREDIT (16 << 20)

/* A call is late after this multiple of its expected time, with and without the link's queue. */
#define LATE_FACTOR 4
#define IDLE_FACTOR 2

/* A shorter delay is ordinary jitter. */
#define MIN_DELAY (50 * MILLISECOND)

/* A link of unknown rate gets this delay, plus the same for each UNMEASURED_BYTES in its queue. */
#define UNMEASURED_DELAY (250 * MILLISECOND)
#define UNMEASURED_BYTES (1 << 20)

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
	int64_t delay = transfer_time(link, LATE_FACTOR * (link->outstanding + bytes));
	int64_t unmeasured = UNMEASURED_DELAY * (int64_t)(1 + link->outstanding / UNMEASURED_BYTES);

	/* A rate from a single moment may be that of a burst, which a shaped link lets pass. */
	if (link->rate == 0 || link->measured_at - link->steady_since < MIN_DELAY)
		return MAX(delay, unmeasured);
	return delay;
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
