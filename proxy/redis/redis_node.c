#include "proxy/redis/redis_node.h"

#include <stdlib.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"

static void
on_wakeup(void *argument)
{
	struct redis *redis = argument;

	redis->wakeup_pending = false;
	event_active(redis->monitor_timer, EV_TIMEOUT, 0);
}

void
redis_node_wake_monitor(struct redis *redis)
{
	if (!atomic_exchange(&redis->wakeup_pending, true))
		mailbox_post(redis->mailbox, on_wakeup, redis);
}

static struct redis_node *
find_or_add(struct redis *redis, const struct config_endpoint *endpoint)
{
	struct redis_node *node = NULL;

	for (unsigned i = 0; i < redis->node_count; i++) {
		if (redis->nodes[i]->info.unused)
			node = redis->nodes[i];
		else if (endpoint_equal(&redis->nodes[i]->info.endpoint, endpoint))
			return redis->nodes[i];
	}
	if (node == NULL && redis->node_count == REDIS_MAX_NODES)
		return NULL;
	if (node == NULL) {
		node = NEW(struct redis_node);
		node->index = redis->node_count;
		redis->nodes[node->index] = node;
		redis->node_count++;
	}
	node->info =
		(struct redis_node_info){ .endpoint = *endpoint, .health.state = KV_CONNECTING };
	node->memory_used = node->memory_limit = node->bytes_sent = 0;
	node->oom_at = 0;
	return node;
}

struct redis_node *
redis_node_get(struct redis *redis, const struct config_endpoint *endpoint, bool redirected)
{
	struct redis_node *node;

	pthread_mutex_lock(&redis->lock);
	if ((node = find_or_add(redis, endpoint)) != NULL && redirected)
		node->info.redirected_at = clock_now();
	pthread_mutex_unlock(&redis->lock);
	return node;
}

static void
set_down_locked(struct redis_node *node, enum kv_state state, const char *errmsg)
{
	if (atomic_exchange(&node->in_use, false))
		node->generation++;
	kv_health_set(&node->info.health, state, errmsg);
}

void
redis_node_report_failure(struct redis *redis, struct redis_node *node, unsigned generation,
			  enum kv_state state, const char *errmsg)
{
	int64_t now = clock_now();

	pthread_mutex_lock(&redis->lock);
	if (node->in_use && node->generation == generation) {
		set_down_locked(node, state, errmsg);
		kv_health_hold_down(&node->info.health, now);
	}
	pthread_mutex_unlock(&redis->lock);
	redis_node_wake_monitor(redis);
}

void
redis_node_set_down(struct redis *redis, struct redis_node *node, enum kv_state state,
		    const char *errmsg)
{
	pthread_mutex_lock(&redis->lock);
	set_down_locked(node, state, errmsg);
	pthread_mutex_unlock(&redis->lock);
}

void
redis_node_set_up(struct redis *redis, struct redis_node *node, const union address *address)
{
	int64_t now = clock_now();

	pthread_mutex_lock(&redis->lock);
	if (node->in_use && !address_equal(&node->info.address, address))
		node->generation++;
	node->info.address = *address;
	if (!node->in_use && kv_health_recover(&node->info.health, now))
		node->in_use = true;
	pthread_mutex_unlock(&redis->lock);
}

void
redis_node_release(struct redis *redis, struct redis_node *node)
{
	pthread_mutex_lock(&redis->lock);
	set_down_locked(node, KV_CONNECTING, "");
	node->info.unused = true;
	pthread_mutex_unlock(&redis->lock);
}

struct redis_node_info
redis_node_info(struct redis *redis, const struct redis_node *node)
{
	struct redis_node_info info;

	pthread_mutex_lock(&redis->lock);
	info = node->info;
	info.generation = node->generation;
	pthread_mutex_unlock(&redis->lock);
	return info;
}

void
redis_node_count_sent(struct redis *redis, struct redis_node *node, size_t size)
{
	bool was_stale = redis_node_memory_is_stale(node);

	node->bytes_sent += size;
	if (!was_stale && redis_node_memory_is_stale(node))
		redis_node_wake_monitor(redis);
}

bool
redis_node_memory_is_stale(const struct redis_node *node)
{
	return node->memory_limit > 0 && node->bytes_sent > node->memory_limit / 100;
}
