#include "proxy/front/drc_expiry.h"

#include <sys/param.h>

#include "proxy/core/retransmit.h"

#define SWEEP_INTERVAL (10 * SECOND)

/* An idle worker ticks once a second. After a longer gap, the process has been stopped. */
#define MAX_TICK_GAP (2 * SECOND)

/* A call advances the clock by at least this, so XIDs cannot wrap while it stands still. */
#define MIN_CALL_TIME INT64_C(250)

_Static_assert(RETRANSMIT_TIME_UNDELIVERED / MIN_CALL_TIME < UINT32_MAX,
	       "an entry must expire before its XID comes round again");

static bool
is_cached(void *duplicates, uint64_t fingerprint)
{
	return drc_contains(duplicates, fingerprint);
}

void
drc_expiry_tick(struct drc_expiry *expiry, struct drc *drc, struct journal *journal,
		struct worker_interval interval)
{
	int64_t swept_at = expiry->swept_at, now = interval.end, by_time, by_calls;

	if (interval.paused || now - interval.start > MAX_TICK_GAP)
		expiry->time_not_reading += now - interval.start;
	expiry->calls += interval.calls;
	if ((swept_at != 0 && now - swept_at < SWEEP_INTERVAL) ||
	    !atomic_compare_exchange_strong(&expiry->swept_at, &swept_at, now) || swept_at == 0)
		return;
	by_time = now - swept_at - atomic_exchange(&expiry->time_not_reading, 0);
	by_calls = (int64_t)atomic_exchange(&expiry->calls, 0) * MIN_CALL_TIME;
	journal_expire(journal, drc_advance_clock(drc, MAX(by_time, by_calls)), is_cached, drc);
}
