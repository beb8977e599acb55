/*
 * Probes one Redis node with INFO over a connection of its own. The probe resolves the node's name,
 * sets the node up or down, and records its memory use. Only the monitor's thread may call it.
 */
#ifndef PROXY_REDIS_REDIS_PROBE_H
#define PROXY_REDIS_REDIS_PROBE_H

#include "proxy/lib/resolver.h"
#include "proxy/redis/redis_node.h"

#define REDIS_PROBE_MAX_ADDRESSES 16

/* What the monitor provides to all of its probes. */
struct redis_probe_ctx {
	struct redis *redis;
	struct event_base *base;
	struct workqueue *dns;
	struct event *monitor_timer; /* activated when a node's state may have changed */
	void (*on_slot_map)(struct redis_probe_ctx *ctx, const struct config_endpoint *sender,
			    const redisReply *slots);
};

struct redis_probe {
	struct redis_probe_ctx *ctx;
	struct redis_node *node;
	struct config_endpoint endpoint;
	char name[ENDPOINT_TEXT_SIZE];

	/* The monitor maintains these fields. */
	bool is_seed;
	bool in_slot_map; /* listed in the last reply to CLUSTER SLOTS */
	unsigned slot_count;
	enum redis_node_state logged_state;

	/* These fields come from the node's replies. */
	bool responsive, clustered, has_maxmemory;
	char policy[REDIS_INFO_VALUE_SIZE];

	struct resolver resolver; /* resolver.host is NULL for a numeric address */
	union address addresses[REDIS_PROBE_MAX_ADDRESSES], address;
	size_t address_count, attempts;

	struct redis_conn *conn;
	bool must_reconnect; /* `conn` is replaced on the next tick */
	struct redis_request info_request, slots_request;
	int64_t probed_at, full_info_at;
	uint64_t bytes_sent; /* node->bytes_sent when the last INFO was sent */
};

struct redis_probe *redis_probe_new(struct redis_probe_ctx *ctx, struct redis_node *node,
				    const struct config_endpoint *endpoint);

/* probe->resolver must not be busy. */
void redis_probe_free(struct redis_probe *probe);

/* Sends a probe if one is due. */
void redis_probe_tick(struct redis_probe *probe, int64_t now);

/* Disconnects from a node that is not needed at present, and takes it out of use. */
void redis_probe_suspend(struct redis_probe *probe);

/* Makes the next tick probe the node over a new connection. */
void redis_probe_restart(struct redis_probe *probe);

/*
 * Sends CLUSTER SLOTS, whose reply goes to ctx->on_slot_map(). Returns false if the node cannot be
 * asked now.
 */
bool redis_probe_request_slots(struct redis_probe *probe);

#endif
