/*
 * Probes one Redis node with INFO over a connection of its own. The probe resolves the node's name,
 * sets the node up or down, and records its memory use. Only the monitor's thread may call it.
 */
#ifndef PROXY_REDIS_REDIS_PROBE_H
#define PROXY_REDIS_REDIS_PROBE_H

#include "proxy/lib/resolver.h"
#include "proxy/redis/redis_node.h"

#define REDIS_PROBE_MAX_ADDRESSES 16

struct redis_probe;

typedef void redis_slot_map_fn(struct redis_probe *sender, const redisReply *slots);

struct redis_probe {
	struct redis *redis;
	struct redis_node *node;
	struct config_endpoint endpoint;
	char name[ENDPOINT_TEXT_SIZE];

	/* The monitor maintains these fields. */
	bool is_seed;
	bool in_slot_map; /* listed in the last reply to CLUSTER SLOTS */
	unsigned slot_count;
	enum kv_state logged_state;

	/* These fields come from the node's replies. */
	bool responsive, clustered, has_maxmemory;
	char policy[REDIS_INFO_VALUE_SIZE];

	struct resolver resolver; /* resolver.host is NULL for a numeric address */
	union address addresses[REDIS_PROBE_MAX_ADDRESSES], address;
	size_t address_count, attempts;

	struct kv_conn *conn;
	bool must_reconnect; /* `conn` is replaced on the next tick */
	struct kv_request info_request, slots_request;
	redis_slot_map_fn *on_slot_map;
	int64_t probed_at, full_info_at;
	uint64_t bytes_sent; /* node->bytes_sent when the last INFO was sent */
};

struct redis_probe *redis_probe_new(struct redis *redis, struct redis_node *node,
				    const struct config_endpoint *endpoint);

/* probe->resolver must not be busy. */
void redis_probe_free(struct redis_probe *probe);

/* Sends a probe if one is due. */
void redis_probe_tick(struct redis_probe *probe, int64_t now);

/* Disconnects from a node that is not needed at present, and takes it out of use. */
void redis_probe_suspend(struct redis_probe *probe);

/* Makes the next tick probe the node over a new connection. */
void redis_probe_restart(struct redis_probe *probe);

/* Sends CLUSTER SLOTS. Returns false if the node cannot be asked now. */
bool redis_probe_request_slots(struct redis_probe *probe, redis_slot_map_fn *on_slot_map);

#endif
