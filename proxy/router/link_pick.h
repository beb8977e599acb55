/* Which link a call should take. Pure. */
#ifndef PROXY_ROUTER_LINK_PICK_H
#define PROXY_ROUTER_LINK_PICK_H

#include "proxy/config/config.h"

/* A link that may take the call, as measured in the call's lane. */
struct link_candidate {
	unsigned link;
	uint64_t outstanding;
	double rate; /* 0 if unknown */
	int64_t measured_at;
};

/*
 * There must be a candidate. `delays`, unless NULL, has the seconds that each takes on top. `turn`
 * grows with each call, and breaks ties.
 */
const struct link_candidate *link_select_best(enum config_routing routing,
					      const struct link_candidate *candidates,
					      const float *delays, unsigned count, uint32_t bytes,
					      unsigned rotation, int64_t now);

#endif
