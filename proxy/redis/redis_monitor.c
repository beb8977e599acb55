#include "proxy/redis/redis_monitor.h"

#include <stdlib.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"

#define TICK (100 * MILLISECOND)

/* The slot map is fetched more often while it is stale, or while some slots are not served. */
#define MAP_INTERVAL (5 * SECOND)
#define URGENT_MAP_INTERVAL (250 * MILLISECOND)

/*
 * A node that is receiving its first slot is named in ASK redirects before any slot map lists it.
 * Such a node is probed for this long after the last redirect.
 */
#define REDIRECT_TTL (30 * SECOND)

/* Returns the probe of `node`, creating it on first use, or NULL if `node` is NULL or unused. */
static struct redis_probe *
get_probe(struct redis_monitor *monitor, struct redis_node *node)
{
	struct redis_node_info info;

	if (node == NULL)
		return NULL;
	if (monitor->probes[node->index] != NULL)
		return monitor->probes[node->index];
	info = redis_node_info(monitor->ctx.redis, node);
	if (info.unused)
		return NULL;
	if (monitor->probe_count <= node->index)
		monitor->probe_count = node->index + 1;
	return monitor->probes[node->index] = redis_probe_new(&monitor->ctx, node, &info.endpoint);
}

/*
 * Publishes the slot map. `owners` has an entry for each slot; if it is NULL, monitor->primary owns
 * every slot.
 */
static void
set_slot_owners(struct redis_monitor *monitor, struct redis_probe *const *owners)
{

	monitor->assigned_slots = 0;
	for (unsigned i = 0; i < monitor->probe_count; i++)
		if (monitor->probes[i] != NULL)
			monitor->probes[i]->slot_count = 0;
	for (unsigned slot = 0; slot < REDIS_SLOT_COUNT; slot++) {
		struct redis_probe *owner = owners != NULL ? owners[slot] : monitor->primary;

		atomic_store_explicit(&monitor->ctx.redis->slot_owners[slot],
				      owner != NULL ? owner->node : NULL, memory_order_release);
		if (owner != NULL) {
			owner->slot_count++;
			monitor->assigned_slots++;
		}
	}
}

/*
 * Creates a probe for each node of a CLUSTER SLOTS range, and marks the node in `listed`. Returns
 * the probe of the range's primary, or NULL.
 */
static struct redis_probe *
register_range_nodes(struct redis_monitor *monitor, const struct config_endpoint *sender,
		     const redisReply *range, size_t nodes, bool *listed)
{
	struct redis_probe *primary = NULL;

	for (size_t i = 0; i < nodes; i++) {
		struct config_endpoint endpoint;
		struct redis_probe *probe;

		if (!redis_reply_range_node(range, i, sender, &endpoint) ||
		    (probe = get_probe(monitor, redis_node_get(monitor->ctx.redis, &endpoint,
							       false))) == NULL)
			continue;
		listed[probe->node->index] = true;
		if (i == 0)
			primary = probe;
	}
	return primary;
}

/*
 * Applies a reply to CLUSTER SLOTS. An empty map is ignored, because it comes from a node that has
 * not joined the Cluster yet.
 */
static void
on_slot_map(struct redis_probe_ctx *ctx, const struct config_endpoint *sender,
	    const redisReply *slots)
{
	struct redis_monitor *monitor = CONTAINER_OF(ctx, struct redis_monitor, ctx);
	struct redis_probe **owners = must(calloc(REDIS_SLOT_COUNT, sizeof(struct redis_probe *)));
	bool listed[REDIS_MAX_NODES] = { false };
	unsigned covered = 0, first, last;
	size_t nodes;

	for (size_t i = 0;
	     slots->type == REDIS_REPLY_ARRAY && i < slots->elements && covered < REDIS_SLOT_COUNT;
	     i++) {
		struct redis_probe *primary;

		if (!redis_reply_parse_range(slots->element[i], &first, &last, &nodes))
			continue;
		primary = register_range_nodes(monitor, sender, slots->element[i], nodes, listed);
		for (; first <= last; covered++)
			owners[first++] = primary;
	}
	if (covered > 0) {
		for (unsigned i = 0; i < monitor->probe_count; i++)
			if (monitor->probes[i] != NULL)
				monitor->probes[i]->in_slot_map = listed[i];
		monitor->primary = NULL;
		set_slot_owners(monitor, owners);
		event_active(ctx->monitor_timer, EV_TIMEOUT, 0);
	}
	free(owners);
}

/*
 * Chooses Cluster mode if any node reports it, or else the first listed primary that is up. The
 * rule is deterministic so that all hosts use the same node.
 */
static void
detect_mode(struct redis_monitor *monitor)
{
	struct redis_probe *primary = NULL;

	for (unsigned i = 0; i < monitor->probe_count; i++) {
		struct redis_probe *probe = monitor->probes[i];

		if (probe == NULL || !probe->responsive)
			continue;
		if (probe->clustered) {
			monitor->mode = REDIS_MODE_CLUSTER;
			return;
		}
		if (primary == NULL && probe->is_seed && probe->node->in_use)
			primary = probe;
	}
	if (primary == NULL)
		return;
	monitor->mode = REDIS_MODE_STANDALONE;
	if (atomic_exchange(&monitor->ctx.redis->map_is_stale, false) ||
	    primary != monitor->primary) {
		monitor->primary = primary;
		set_slot_owners(monitor, NULL);
	}
}

/*
 * Sends CLUSTER SLOTS when it is due. The nodes are asked in rotation, because a node that is cut
 * off from the others has an old map. Nodes that are out of use are tried last.
 */
static void
request_slot_map(struct redis_monitor *monitor, bool urgent, int64_t now)
{
	struct redis *redis = monitor->ctx.redis;
	int64_t interval = urgent || redis->map_is_stale ? URGENT_MAP_INTERVAL : MAP_INTERVAL;
	unsigned count = monitor->probe_count;

	if (count == 0 ||
	    (monitor->slots_requested_at != 0 && now - monitor->slots_requested_at < interval))
		return;
	for (unsigned tries = 0; tries < 2 * count; tries++) {
		struct redis_probe *probe = monitor->probes[monitor->next_node++ % count];

		if (probe != NULL && (probe->node->in_use || tries >= count) &&
		    redis_probe_request_slots(probe)) {
			redis->map_is_stale = false;
			monitor->slots_requested_at = now;
			return;
		}
	}
}

unsigned
redis_monitor_served_slots(const struct redis_monitor *monitor)
{
	unsigned served = 0;

	for (unsigned i = 0; i < monitor->probe_count; i++)
		if (monitor->probes[i] != NULL && monitor->probes[i]->node->in_use)
			served += monitor->probes[i]->slot_count;
	return served;
}

bool
redis_monitor_shows_node(const struct redis_monitor *monitor, const struct redis_probe *probe)
{
	return probe->slot_count > 0 || (probe->is_seed && monitor->assigned_slots == 0);
}

static void
log_state_change(const struct redis_monitor *monitor, struct redis_probe *probe,
		 const struct redis_node_info *info)
{
	if (info->state == probe->logged_state || info->state == REDIS_NODE_CONNECTING ||
	    !redis_monitor_shows_node(monitor, probe) ||
	    (info->state == REDIS_NODE_UP && probe->slot_count == 0))
		return;
	probe->logged_state = info->state;
	if (info->state == REDIS_NODE_UP)
		log_info("Redis at %s is up", probe->name);
	else
		log_warning("Redis at %s is out of use: %s", probe->name, info->errmsg.text);
}

/*
 * Runs, suspends or frees one probe, depending on whether its node is needed. In a Cluster, the
 * seeds and replicas are probed only while no primary is in use to supply the slot map.
 */
static void
update_probe(struct redis_monitor *monitor, struct redis_probe *probe, bool no_slots_served,
	     int64_t now)
{
	struct redis *redis = monitor->ctx.redis;
	struct redis_node_info info = redis_node_info(redis, probe->node);
	bool known = probe->is_seed || (probe->in_slot_map && monitor->mode == REDIS_MODE_CLUSTER);

	log_state_change(monitor, probe, &info);
	if (probe->slot_count > 0 ||
	    (info.redirected_at != 0 && now - info.redirected_at < REDIRECT_TTL) ||
	    (known && (no_slots_served || monitor->mode != REDIS_MODE_CLUSTER))) {
		redis_probe_tick(probe, now);
	} else if (known || probe->resolver.busy) {
		redis_probe_suspend(probe);
	} else {
		monitor->probes[probe->node->index] = NULL;
		redis_node_release(redis, probe->node);
		redis_probe_free(probe);
	}
}

static void
on_monitor_tick(evutil_socket_t fd, short what, void *argument)
{
	struct redis_monitor *monitor = argument;
	struct redis *redis = monitor->ctx.redis;
	struct timeval delay = clock_timeval(TICK);
	int64_t now = clock_now();
	unsigned served;

	(void)fd, (void)what;
	evtimer_add(monitor->ctx.monitor_timer, &delay);
	detect_mode(monitor);
	served = redis_monitor_served_slots(monitor);
	for (unsigned i = 0; i < redis->node_count; i++) {
		struct redis_probe *probe = get_probe(monitor, redis->nodes[i]);

		if (probe != NULL)
			update_probe(monitor, probe, served == 0, now);
	}
	if (monitor->mode == REDIS_MODE_CLUSTER)
		request_slot_map(monitor, served < REDIS_SLOT_COUNT, now);
}

static void
on_wakeup(void *argument)
{
	struct redis *redis = argument;

	redis->wakeup_pending = false;
	event_active(redis->monitor->ctx.monitor_timer, EV_TIMEOUT, 0);
}

void
redis_monitor_reconnect(struct redis_monitor *monitor)
{
	for (unsigned i = 0; i < monitor->probe_count; i++)
		if (monitor->probes[i] != NULL)
			redis_probe_restart(monitor->probes[i]);
	event_active(monitor->ctx.monitor_timer, EV_TIMEOUT, 0);
}

struct redis_monitor *
redis_monitor_new(struct redis *redis, struct event_base *base, const struct config_endpoint *seeds,
		  size_t seed_count)
{
	struct redis_monitor *monitor = NEW(struct redis_monitor);

	redis->mailbox = mailbox_new(base);
	redis->wake_monitor = on_wakeup;
	monitor->ctx.redis = redis;
	monitor->ctx.base = base;
	monitor->ctx.dns = workqueue_new(base, "redis-dns");
	monitor->ctx.monitor_timer = must(evtimer_new(base, on_monitor_tick, monitor));
	monitor->ctx.on_slot_map = on_slot_map;
	monitor->next_node = (unsigned)random_u64();
	for (size_t i = 0; i < seed_count; i++) {
		struct redis_probe *probe =
			must(get_probe(monitor, redis_node_get(redis, &seeds[i], false)));

		probe->is_seed = true;
	}
	return monitor;
}

bool
redis_monitor_free(struct redis_monitor *monitor)
{
	if (!workqueue_free(monitor->ctx.dns))
		return false;
	mailbox_free(monitor->ctx.redis->mailbox);
	for (unsigned i = 0; i < monitor->probe_count; i++)
		if (monitor->probes[i] != NULL)
			redis_probe_free(monitor->probes[i]);
	event_free(monitor->ctx.monitor_timer);
	free(monitor);
	return true;
}
