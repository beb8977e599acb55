/*
 * The monitor's view of all Redis nodes, and the status report. Only the monitor's thread may call
 * this.
 */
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
		*probes[REDIS_MAX_NODES]; /* indexed by node; seeds first, in conf order */
	unsigned count;
	enum redis_mode mode;
	unsigned assigned_slots; /* slots that have an owner */
};

/* Returns the number of slots whose owner is in use. */
unsigned redis_status_served_slots(const struct redis_topology *topology);

/*
 * Returns whether the status and the log mention this node. They do if it owns slots, or if it is a
 * seed and no node owns any.
 */
bool redis_status_shows_node(const struct redis_topology *topology,
			     const struct redis_probe *probe);

/* Returns the state of Redis as a JSON object, and appends to `warnings`. */
json_t *redis_status_report(const struct redis_topology *topology, struct redis *redis,
			    json_t *warnings);

#endif
