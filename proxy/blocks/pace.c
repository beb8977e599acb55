#include "proxy/blocks/pace.h"

#include "proxy/base/clock.h"

/* How long a queue may grow on a link. A prefetch serves the very readers that it holds up. */
#define QUEUE_ALONE (60 * MILLISECOND)
#define QUEUE_BESIDE_READERS (5 * MILLISECOND)

static bool
is_idle(const struct link *link)
{
	return link->gauges[IO_CLASS_READ].outstanding == 0;
}

static bool
has_room(const struct link *link, int64_t queue)
{
	const struct link_gauge *gauge = &link->gauges[IO_CLASS_READ];

	return is_idle(link) ||
	       (double)gauge->outstanding < gauge->rate * clock_seconds(2 * link->min_rtt + queue);
}

bool
pace_allows(const struct linkset *links, enum request_purpose request_purpose, bool live)
{
	unsigned usable = 0, idle = 0, roomy = 0;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		const struct link *link = links->links[i];

		if (link->use != LINK_USE_NORMAL)
			continue;
		usable++;
		idle += is_idle(link);
		roomy += has_room(link, live ? QUEUE_BESIDE_READERS : QUEUE_ALONE);
	}
	if (!live || request_purpose == PURPOSE_PREFETCH)
		return roomy > 0;
	/* A warm-up leaves half of the links to the readers, and so does not get the only one. */
	return idle > (usable + 1) / 2;
}
