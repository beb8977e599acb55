#include "proxy/blocks/link_pace.h"

#include <sys/param.h>

#include "proxy/blocks/block_types.h"
#include "proxy/lib/clock.h"

/*
 * A fill is sized to take this long at a link's recent `throughput`, which gives a whole block from
 * 2 Gbit/s on. The gauge's `rate` would mislead, as a shaped link passes a short burst at any
 * speed.
 */
#define MAX_FILL_TIME (5 * MILLISECOND)

/* Small calls have queued if they took this much more than twice as long as on an unloaded link. */
#define MAX_QUEUE_TIME MILLISECOND

/* An older measurement says nothing about the traffic now. */
#define RECENT SECOND

/* Returns the seconds that a small call has lately taken, or 0. */
static double
small_call_latency(const struct link *link, int64_t now)
{
	const struct link_gauge *gauge = &link->gauges[IO_CLASS_SMALL];
	double rate = gauge->rate;

	return rate > 0 && now - gauge->measured_at < RECENT ? METER_CALL_OVERHEAD / rate : 0;
}

struct link_pace
link_pace_of(const struct linkset *links, int64_t now)
{
	struct link_pace pace = { 0 };
	double throughput = 0, latency = 0, unloaded = 0;
	bool reading = false;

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
		pace.window += 2 * MAX((uint64_t)(rate * gauge->idle_latency), MIN_FILL_SIZE);
		latency = MAX(latency, small_call_latency(link, now));
		unloaded = MAX(unloaded, link->unloaded_latency);
		reading |= gauge->outstanding > 0 || now - gauge->measured_at < RECENT;
		throughput = MAX(throughput, gauge->throughput);
	}
	if (!reading)
		return (struct link_pace){ 0 };
	pace.queued = latency > 2 * unloaded + clock_seconds(MAX_QUEUE_TIME);
	pace.fill_size = fill_size_within((uint64_t)(throughput * clock_seconds(MAX_FILL_TIME)));
	return pace;
}
