/* Probes one node of the engine, on its own connection, and gives the verdict. Main thread. */
#ifndef PROXY_REDIS_REDIS_PROBE_H
#define PROXY_REDIS_REDIS_PROBE_H

#include "proxy/lib/resolver.h"
#include "proxy/redis/redis_node.h"

#define REDIS_PROBE_MAX_ADDRESSES 16

/* What its sentries need of the lookout. */
struct redis_probe_ctx {
	struct redis *redis;
	struct event_base *base;
	struct workqueue *dns;
	struct event *monitor_timer; /* made active when there is news */
	void (*on_slot_map)(struct redis_probe_ctx *ctx, const struct config_endpoint *sender,
			    const redisReply *slots);
};

struct redis_probe {
	struct redis_probe_ctx *ctx;
	struct redis_node *node;
	struct config_endpoint endpoint;
	char name[ENDPOINT_TEXT_SIZE];

	/* The lookout's. */
	bool is_seed;
	bool in_slot_map; /* in the last map of the slots */
	unsigned slot_count;
	enum redis_node_state logged_state;

	/* What the node has said. */
	bool responsive, clustered, has_maxmemory;
	char policy[REDIS_INFO_VALUE_SIZE];

	struct resolver resolver; /* its host is NULL for an address */
	union address addresses[REDIS_PROBE_MAX_ADDRESSES], address;
	size_t address_count, attempts;

	struct redis_conn *conn;
	bool must_reconnect; /* the wire is to be replaced */
	struct redis_request info_request, slots_request;
	int64_t probed_at, full_info_at;
	uint64_t bytes_sent; /* the node's, as the probe went out */
};

struct redis_probe *redis_probe_new(struct redis_probe_ctx *ctx, struct redis_node *node,
				    const struct config_endpoint *endpoint);

/* Its resolver must not be busy. */
void redis_probe_free(struct redis_probe *probe);

/* Probes the node if that is due. */
void redis_probe_tick(struct redis_probe *probe, int64_t now);

/* Leaves alone a node that is not needed. */
void redis_probe_suspend(struct redis_probe *probe);

/* Has the next probe come at once, over a new connection. */
void redis_probe_restart(struct redis_probe *probe);

/* Returns false if the node cannot be asked for the slots now. */
bool redis_probe_request_slots(struct redis_probe *probe);

#endif
