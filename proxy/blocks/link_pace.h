/*
 * Limits read-ahead so that the queues on the links stay short. With no `ttl`, each READ waits for
 * an ACCESS of its file, even if its bytes are cached. A reader has few READs in flight, so it goes
 * no faster than those ACCESS calls, which queue behind the read-ahead.
 *
 * These functions only read the links' gauges, and any thread may call them.
 */
#ifndef PROXY_BLOCKS_LINK_PACE_H
#define PROXY_BLOCKS_LINK_PACE_H

#include "proxy/link/link.h"

struct link_pace {
	uint64_t window; /* bytes of read-ahead that keep the links busy and their queues short */
	uint32_t fill_size; /* the most for one call */
	bool queued;        /* small calls have lately waited behind large READs */
};

/* The result is all zeros if the links have not lately carried large READs. */
struct link_pace link_pace_of(const struct linkset *links, int64_t now);

#endif
