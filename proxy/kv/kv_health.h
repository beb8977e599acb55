/*
 * The state of one key-value server, and the rule for when a failed one is used again. The owner
 * of a struct kv_health does the locking.
 */
#ifndef PROXY_KV_KV_HEALTH_H
#define PROXY_KV_KV_HEALTH_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "proxy/lib/errmsg.h"

/* The status warns of at most this many nodes by name. */
#define KV_MAX_NODE_WARNINGS 3

/* The `state` of a node in the status. */
enum kv_state {
	KV_UP,
	KV_CONNECTING,
	KV_DOWN,
	KV_SLOW,
	KV_REFUSED,
	KV_UNTRUSTED,
	KV_UNFIT, /* answers but cannot serve: loading, a replica, and so on */
};

struct kv_health {
	enum kv_state state;
	struct errmsg errmsg; /* why the node is out of use */
	int64_t up_at, hold_down_until, hold_down;
};

void kv_health_set(struct kv_health *health, enum kv_state state, const char *errmsg);

/* Starts a hold-down, for a node that has failed while it was in use. */
void kv_health_hold_down(struct kv_health *health, int64_t now);

/* Sets the state to KV_UP and returns true, unless the node is held down. */
bool kv_health_recover(struct kv_health *health, int64_t now);

static inline bool
kv_health_has_failed(const struct kv_health *health)
{
	return health->state != KV_UP && health->state != KV_CONNECTING;
}

const char *kv_state_name(enum kv_state state);

/* Returns the status's warning about a failed node. `engine` is "Redis" or "memcached". */
json_t *kv_health_warning(const struct kv_health *health, const char *engine, const char *node);

#endif
