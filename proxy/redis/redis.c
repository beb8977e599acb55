#include "proxy/redis/redis.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"
#include "proxy/redis/redis_status.h"

#define TICK (100 * MILLISECOND)
#define MAP_INTERVAL (5 * SECOND)
#define URGENT_MAP_INTERVAL (250 * MILLISECOND)

/*
 * A node that is receiving its first slot is named in ASK redirects before any slot map lists it.
 * Such a node is probed for this long after the last redirect.
 */
#define REDIRECT_TTL (30 * SECOND)

struct redis_monitor {
	struct redis_probe_ctx ctx;
	struct redis_topology topology;
	struct redis_probe *primary; /* the node in use, for a standalone Redis */
	int64_t slots_requested_at;
	unsigned next_node;
};

/* Returns the probe of `node`, creating it on first use, or NULL if `node` is NULL or unused. */
static struct redis_probe *
get_probe(struct redis_monitor *monitor, struct redis_node *node)
{
	struct redis_topology *topology = &monitor->topology;
	struct redis_node_info info;

	if (node == NULL)
		return NULL;
	if (topology->probes[node->index] != NULL)
		return topology->probes[node->index];
	info = redis_node_info(monitor->ctx.redis, node);
	if (info.unused)
		return NULL;
	if (topology->count <= node->index)
		topology->count = node->index + 1;
	return topology->probes[node->index] = redis_probe_new(&monitor->ctx, node, &info.endpoint);
}

/*
 * Publishes the slot map. `owners` has an entry for each slot; if it is NULL, monitor->primary owns
 * every slot.
 */
static void
set_slot_owners(struct redis_monitor *monitor, struct redis_probe *const *owners)
{
	struct redis_topology *topology = &monitor->topology;

	topology->assigned_slots = 0;
	for (unsigned i = 0; i < topology->count; i++)
		if (topology->probes[i] != NULL)
			topology->probes[i]->slot_count = 0;
	for (unsigned slot = 0; slot < REDIS_SLOT_COUNT; slot++) {
		struct redis_probe *owner = owners != NULL ? owners[slot] : monitor->primary;

		atomic_store_explicit(&monitor->ctx.redis->slot_owners[slot],
				      owner != NULL ? owner->node : NULL, memory_order_release);
		if (owner != NULL) {
			owner->slot_count++;
			topology->assigned_slots++;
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
		for (unsigned i = 0; i < monitor->topology.count; i++)
			if (monitor->topology.probes[i] != NULL)
				monitor->topology.probes[i]->in_slot_map = listed[i];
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
	struct redis_topology *topology = &monitor->topology;
	struct redis_probe *primary = NULL;

	for (unsigned i = 0; i < topology->count; i++) {
		struct redis_probe *probe = topology->probes[i];

		if (probe == NULL || !probe->responsive)
			continue;
		if (probe->clustered) {
			topology->mode = REDIS_MODE_CLUSTER;
			return;
		}
		if (primary == NULL && probe->is_seed && probe->node->in_use)
			primary = probe;
	}
	if (primary == NULL)
		return;
	topology->mode = REDIS_MODE_STANDALONE;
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
	const struct redis_topology *topology = &monitor->topology;
	struct redis *redis = monitor->ctx.redis;

	if (monitor->slots_requested_at != 0 &&
	    now - monitor->slots_requested_at <
		    (urgent || redis->map_is_stale ? URGENT_MAP_INTERVAL : MAP_INTERVAL))
		return;
	for (unsigned tries = 0; tries < 2 * topology->count; tries++) {
		struct redis_probe *probe =
			topology->probes[monitor->next_node++ % topology->count];

		if (probe != NULL && (probe->node->in_use || tries >= topology->count) &&
		    redis_probe_request_slots(probe)) {
			redis->map_is_stale = false;
			monitor->slots_requested_at = now;
			return;
		}
	}
}

static void
log_state_change(const struct redis_topology *topology, struct redis_probe *probe,
		 const struct redis_node_info *info)
{
	if (info->state == probe->logged_state || info->state == REDIS_NODE_CONNECTING ||
	    !redis_status_shows_node(topology, probe) ||
	    (info->state == REDIS_NODE_UP && probe->slot_count == 0))
		return;
	probe->logged_state = info->state;
	if (info->state == REDIS_NODE_UP)
		log_info("the cluster's engine at %s is up", probe->name);
	else
		log_warning("the cluster's engine at %s is out of use: %s", probe->name,
			    info->errmsg.text);
}

/*
 * Runs, suspends or frees one probe, depending on whether its node is needed. In a Cluster, the
 * seeds and replicas are probed only while no primary is in use to supply the slot map.
 */
static void
update_probe(struct redis_monitor *monitor, struct redis_probe *probe, bool no_slots_served,
	     int64_t now)
{
	struct redis_topology *topology = &monitor->topology;
	struct redis *redis = monitor->ctx.redis;
	struct redis_node_info info = redis_node_info(redis, probe->node);
	bool known = probe->is_seed || (probe->in_slot_map && topology->mode == REDIS_MODE_CLUSTER);

	log_state_change(topology, probe, &info);
	if (probe->slot_count > 0 ||
	    (info.redirected_at != 0 && now - info.redirected_at < REDIRECT_TTL) ||
	    (known && (no_slots_served || topology->mode != REDIS_MODE_CLUSTER))) {
		redis_probe_tick(probe, now);
	} else if (known || probe->resolver.busy) {
		redis_probe_suspend(probe);
	} else {
		topology->probes[probe->node->index] = NULL;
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
	served = redis_status_served_slots(&monitor->topology);
	for (unsigned i = 0; i < redis->node_count; i++) {
		struct redis_probe *probe = get_probe(monitor, redis->nodes[i]);

		if (probe != NULL)
			update_probe(monitor, probe, served == 0, now);
	}
	if (monitor->topology.mode == REDIS_MODE_CLUSTER)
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
redis_update(struct redis *redis, const struct config_cluster *config,
	     const struct cluster_keys *keys)
{
	const struct redis_topology *topology = &redis->monitor->topology;
	struct redis_conn_options *options = &redis->options;
	const char *user = config->user != NULL ? config->user : "";

	/* A connection keeps the rights of the user that it logged in as, so replace them all. */
	if (strcmp(user, options->user) != 0)
		for (unsigned i = 0; i < redis->node_count; i++)
			redis->nodes[i]->generation++;
	cluster_keys_clear(&options->keys);
	options->keys = *keys;
	if (keys->tls != NULL)
		SSL_CTX_up_ref(keys->tls);
	snprintf(options->user, sizeof(options->user), "%s", user);
	snprintf(options->tls_name, sizeof(options->tls_name), "%s",
		 config->tls_name != NULL ? config->tls_name : "");
	options->timeout = config->timeout;
	for (unsigned i = 0; i < topology->count; i++)
		if (topology->probes[i] != NULL)
			redis_probe_restart(topology->probes[i]);
	event_active(redis->monitor->ctx.monitor_timer, EV_TIMEOUT, 0);
}

struct redis *
redis_open(struct event_base *base, const struct config_cluster *config,
	   const struct cluster_keys *keys)
{
	struct redis *redis = NEW(struct redis);
	struct redis_monitor *monitor = NEW(struct redis_monitor);

	pthread_mutex_init(&redis->lock, NULL);
	redis->monitor = monitor;
	redis->mailbox = mailbox_new(base);
	redis->wake_monitor = on_wakeup;
	monitor->ctx =
		(struct redis_probe_ctx){ .redis = redis,
					  .base = base,
					  .dns = workqueue_new(base, "engine-dns"),
					  .monitor_timer =
						  must(evtimer_new(base, on_monitor_tick, monitor)),
					  .on_slot_map = on_slot_map };
	monitor->next_node = (unsigned)random_u64();
	for (size_t i = 0; i < config->servers.count; i++) {
		struct redis_probe *seed = must(get_probe(
			monitor, redis_node_get(redis, &config->servers.items[i], false)));

		seed->is_seed = true;
	}
	redis_update(redis, config, keys);
	return redis;
}

bool
redis_close(struct redis *redis)
{
	struct redis_monitor *monitor = redis->monitor;

	if (!workqueue_free(monitor->ctx.dns))
		return false;
	mailbox_free(redis->mailbox);
	for (unsigned i = 0; i < redis->node_count; i++) {
		if (monitor->topology.probes[i] != NULL)
			redis_probe_free(monitor->topology.probes[i]);
		free(redis->nodes[i]);
	}
	event_free(monitor->ctx.monitor_timer);
	free(monitor);
	cluster_keys_clear(&redis->options.keys);
	pthread_mutex_destroy(&redis->lock);
	free(redis);
	return true;
}

uint64_t
redis_capacity(const struct redis *redis)
{
	const struct redis_topology *topology = &redis->monitor->topology;
	uint64_t capacity = 0;

	for (unsigned i = 0; i < topology->count; i++) {
		const struct redis_probe *probe = topology->probes[i];

		if (probe != NULL && probe->slot_count > 0 && probe->node->in_use)
			capacity += probe->node->memory_limit;
	}
	return capacity;
}

json_t *
redis_report(struct redis *redis, json_t *warnings)
{
	return redis_status_report(&redis->monitor->topology, redis, warnings);
}
