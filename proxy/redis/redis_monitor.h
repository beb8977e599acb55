/*
 * Discovers the topology of Redis and keeps it up to date. Starting from the configured servers,
 * called seeds, the monitor runs a probe for each node that matters, finds out whether Redis is
 * standalone or a Cluster, and publishes the slot map in struct redis. Only the thread of its event
 * loop may call these functions.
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
	struct redis_probe_ctx ctx;
	struct redis_probe *probes[REDIS_MAX_NODES]; /* indexed by node; the seeds come first */
	unsigned probe_count;                        /* some entries below it may be NULL */
	enum redis_mode mode;
	struct redis_probe *primary; /* the node in use, for a standalone Redis */
	unsigned assigned_slots;     /* slots that have an owner */
	int64_t slots_requested_at;
	unsigned next_node; /* to ask for the slot map */
};

/* The monitor stays idle until the first redis_monitor_reconnect(). */
struct redis_monitor *redis_monitor_new(struct redis *redis, struct event_base *base,
					const struct config_endpoint *seeds, size_t seed_count);

/* Returns false, and frees nothing, if a DNS lookup is stuck. */
bool redis_monitor_free(struct redis_monitor *monitor);

/* Probes all nodes again over new connections, which use the current redis->options. */
void redis_monitor_reconnect(struct redis_monitor *monitor);

/* Returns the number of slots whose owner is in use. */
unsigned redis_monitor_served_slots(const struct redis_monitor *monitor);

/*
 * Returns whether the status and the log mention this node. They do if it owns slots, or if it is a
 * seed and no node owns any.
 */
bool redis_monitor_shows_node(const struct redis_monitor *monitor, const struct redis_probe *probe);

#endif
