/* What the lookout knows of the engine as a whole, and its report. Main thread. */
#ifndef PROXY_REDIS_REDIS_STATUS_H
#define PROXY_REDIS_REDIS_STATUS_H

#include <jansson.h>

#include "proxy/redis/redis_probe.h"

enum redis_mode {
	REDIS_MODE_UNKNOWN,
	REDIS_MODE_STANDALONE,
	REDIS_MODE_CLUSTER,
};

struct redis_topology {
	struct redis_probe
		*probes[REDIS_MAX_NODES]; /* by node; the seeds are first, and in order */
	unsigned count;
	enum redis_mode mode;
	unsigned assigned_slots; /* slots */
};

/* The slots whose nodes are in use. */
unsigned redis_status_served_slots(const struct redis_topology *topology);

/* Whether status and the log speak of that node: it has slots, or is a seed while none has. */
bool redis_status_shows_node(const struct redis_topology *topology,
			     const struct redis_probe *probe);

/* Also adds to the array of warnings. */
json_t *redis_status_report(const struct redis_topology *topology, struct redis *redis,
			    json_t *warnings);

#endif
