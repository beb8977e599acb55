/*
 * The state of the monitor in redis.c, from which redis_report.c makes the status. This header is
 * private to those two files. Only the monitor's thread may use it.
 */
#ifndef PROXY_REDIS_REDIS_MONITOR_H
#define PROXY_REDIS_REDIS_MONITOR_H

#include "proxy/redis/redis_probe.h"

enum redis_mode {
	REDIS_MODE_UNKNOWN,
	REDIS_MODE_STANDALONE,
	REDIS_MODE_CLUSTER,
};

struct redis_monitor {
	struct redis *redis;
	struct redis_probe *probes[REDIS_MAX_NODES]; /* by node, seeds first; some may be NULL */
	enum redis_mode mode;
	struct redis_probe *primary; /* the node in use, for a standalone Redis */
	unsigned assigned_slots;     /* slots that have an owner */
	int64_t slots_requested_at;
	unsigned next_node; /* to ask for the slot map */
};

/* Returns how many slots have an owner that is in use. */
unsigned redis_monitor_served_slots(const struct redis_monitor *monitor);

/* Returns whether the status and the log mention the node of `probe`. */
bool redis_monitor_shows_node(const struct redis_monitor *monitor, const struct redis_probe *probe);

#endif
