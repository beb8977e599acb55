#include "proxy/blocks/preload_pace.h"

#include "proxy/lib/clock.h"

/* How long a queue may grow on a link. A prefetch serves the very readers that it holds up. */
#define MAX_QUEUE_IDLE (60 * MILLISECOND)
#define MAX_QUEUE_WITH_CLIENTS (5 * MILLISECOND)

static bool
link_is_idle(const struct link *link)
{
	return link->gauges[IO_CLASS_READ].outstanding == 0;
}

static bool
link_queue_has_room(const struct link *link, int64_t queue)
{
	const struct link_gauge *gauge = &link->gauges[IO_CLASS_READ];

	return link_is_idle(link) ||
	       (double)gauge->outstanding < gauge->rate * clock_seconds(2 * link->min_rtt + queue);
}

bool
preload_has_bandwidth(const struct linkset *links, enum request_purpose purpose,
		      bool clients_active)
{
	unsigned usable = 0, idle = 0, with_room = 0;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		const struct link *link = links->links[i];

		if (link->use != LINK_USE_NORMAL)
			continue;
		usable++;
		idle += link_is_idle(link);
		with_room += link_queue_has_room(link, clients_active ? MAX_QUEUE_WITH_CLIENTS
								      : MAX_QUEUE_IDLE);
	}
	if (!clients_active || purpose == PURPOSE_PREFETCH)
		return with_room > 0;
	/* A warm-up leaves half of the links to the readers, and so does not get the only one. */
	return idle > (usable + 1) / 2;
}
