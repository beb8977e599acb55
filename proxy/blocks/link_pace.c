#include "proxy/blocks/link_pace.h"

#include <sys/param.h>

#include "proxy/blocks/block_types.h"
#include "proxy/lib/clock.h"

/* A fill should take its link no longer than this. From 1 Gbit/s on, a whole block does. */
#define MAX_FILL_TIME (10 * MILLISECOND)

/* Small calls have waited if they took this much more than two round trips, this recently. */
#define MAX_QUEUE_TIME MILLISECOND
#define RECENT SECOND

static bool
small_calls_wait(const struct link *link, int64_t now)
{
	const struct link_gauge *gauge = &link->gauges[IO_CLASS_SMALL];
	double rate = gauge->rate;

	return rate > 0 && now - gauge->measured_at < RECENT &&
	       METER_CALL_OVERHEAD / rate > clock_seconds(2 * link->min_rtt + MAX_QUEUE_TIME);
}

struct link_pace
link_pace_of(const struct linkset *links, int64_t now)
{
	struct link_pace pace = { 0 };
	double best_rate = 0;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		const struct link *link = links->links[i];
		const struct link_gauge *gauge = &link->gauges[IO_CLASS_READ];
		double rate = gauge->rate;

		if (link->use != LINK_USE_NORMAL)
			continue;
		/*
		 * This is twice the bandwidth-delay product. If the NAS and not the link is slow,
		 * the second half raises the measured rate, and so the window keeps growing.
		 */
		pace.window += 2 * (uint64_t)MAX(rate * gauge->idle_latency, MIN_FILL_SIZE);
		pace.queued |= small_calls_wait(link, now);
		best_rate = MAX(best_rate, rate);
	}
	pace.fill_size = fill_size_within((uint64_t)(best_rate * clock_seconds(MAX_FILL_TIME)));
	return pace;
}
