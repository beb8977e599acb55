/*
 * The monitor. Starting from the configured servers, called seeds, it runs a probe for each node
 * that matters, finds out whether Redis is standalone or a Cluster, and publishes the slot map in
 * struct redis.
 */
#include "proxy/redis/redis.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"
#include "proxy/redis/redis_monitor.h"

#define TICK (100 * MILLISECOND)

/* The slot map is fetched more often while it is stale, or while some slots are not served. */
#define MAP_INTERVAL (5 * SECOND)
#define URGENT_MAP_INTERVAL (250 * MILLISECOND)

/*
 * A node that is receiving its first slot is named in ASK redirects before any slot map lists it.
 * Such a node is probed for this long after the last redirect.
 */
#define REDIRECT_TTL (30 * SECOND)

/* A node counts as full for this long after an OOM error, whatever its last INFO said. */
#define OOM_WINDOW SECOND

/* Returns the probe of `node`, creating it on first use, or NULL if `node` is NULL or unused. */
static struct redis_probe *
get_probe(struct redis_monitor *monitor, struct redis_node *node)
{
	struct redis_node_info info;

	if (node == NULL)
		return NULL;
	if (monitor->probes[node->index] != NULL)
		return monitor->probes[node->index];
	info = redis_node_info(monitor->redis, node);
	if (info.unused)
		return NULL;
	return monitor->probes[node->index] = redis_probe_new(monitor->redis, node, &info.endpoint);
}

/* Publishes the owner of each slot. If `owners` is NULL, monitor->primary owns them all. */
static void
set_slot_owners(struct redis_monitor *monitor, struct redis_probe *const *owners)
{
	monitor->assigned_slots = 0;
	for (unsigned i = 0; i < monitor->redis->node_count; i++)
		if (monitor->probes[i] != NULL)
			monitor->probes[i]->slot_count = 0;
	for (unsigned slot = 0; slot < REDIS_SLOT_COUNT; slot++) {
		struct redis_probe *owner = owners != NULL ? owners[slot] : monitor->primary;

		atomic_store_explicit(&monitor->redis->slot_owners[slot],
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
		    (probe = get_probe(monitor,
				       redis_node_get(monitor->redis, &endpoint, false))) == NULL)
			continue;
		listed[probe->node->index] = true;
		if (i == 0)
			primary = probe;
	}
	return primary;
}

/* An empty map is ignored, because it comes from a node that has not joined the Cluster yet. */
static void
on_slot_map(struct redis_probe *sender, const redisReply *slots)
{
	struct redis_monitor *monitor = sender->redis->monitor;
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
		primary = register_range_nodes(monitor, &sender->endpoint, slots->element[i], nodes,
					       listed);
		for (; first <= last; covered++)
			owners[first++] = primary;
	}
	if (covered > 0) {
		for (unsigned i = 0; i < monitor->redis->node_count; i++)
			if (monitor->probes[i] != NULL)
				monitor->probes[i]->in_slot_map = listed[i];
		monitor->primary = NULL;
		set_slot_owners(monitor, owners);
		event_active(monitor->redis->monitor_timer, EV_TIMEOUT, 0);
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

	for (unsigned i = 0; i < monitor->redis->node_count; i++) {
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
	if (atomic_exchange(&monitor->redis->map_is_stale, false) || primary != monitor->primary) {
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
	struct redis *redis = monitor->redis;
	int64_t interval = urgent || redis->map_is_stale ? URGENT_MAP_INTERVAL : MAP_INTERVAL;
	unsigned count = redis->node_count;

	if (count == 0 ||
	    (monitor->slots_requested_at != 0 && now - monitor->slots_requested_at < interval))
		return;
	for (unsigned tries = 0; tries < 2 * count; tries++) {
		struct redis_probe *probe = monitor->probes[monitor->next_node++ % count];

		if (probe != NULL && (probe->node->in_use || tries >= count) &&
		    redis_probe_request_slots(probe, on_slot_map)) {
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

	for (unsigned i = 0; i < monitor->redis->node_count; i++)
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
	if (info->health.state == probe->logged_state || info->health.state == KV_CONNECTING ||
	    !redis_monitor_shows_node(monitor, probe) ||
	    (info->health.state == KV_UP && probe->slot_count == 0))
		return;
	probe->logged_state = info->health.state;
	if (info->health.state == KV_UP)
		log_info("Redis at %s is up", probe->name);
	else
		log_warning("Redis at %s is out of use: %s", probe->name, info->health.errmsg.text);
}

/*
 * Runs, suspends or frees one probe, depending on whether its node is needed. In a Cluster, the
 * seeds and replicas are probed only while no primary is in use to supply the slot map.
 */
static void
update_probe(struct redis_monitor *monitor, struct redis_probe *probe, bool no_slots_served,
	     int64_t now)
{
	struct redis *redis = monitor->redis;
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
	struct redis *redis = monitor->redis;
	struct timeval delay = clock_timeval(TICK);
	int64_t now = clock_now();
	unsigned served;

	(void)fd, (void)what;
	evtimer_add(redis->monitor_timer, &delay);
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

struct redis *
redis_open(struct event_base *base, const struct config_cluster *config,
	   const struct cluster_keys *keys)
{
	struct redis *redis = NEW(struct redis);
	struct redis_monitor *monitor = NEW(struct redis_monitor);

	pthread_mutex_init(&redis->lock, NULL);
	redis->monitor = monitor;
	redis->monitor_timer = must(evtimer_new(base, on_monitor_tick, monitor));
	redis->mailbox = mailbox_new(base);
	redis->dns = workqueue_new(base, "redis-dns");
	monitor->redis = redis;
	monitor->next_node = (unsigned)random_u64();
	for (size_t i = 0; i < config->servers.count; i++) {
		struct redis_node *node = redis_node_get(redis, &config->servers.items[i], false);
		struct redis_probe *probe = must(get_probe(monitor, node));

		probe->is_seed = true;
	}
	redis_update(redis, config, keys);
	return redis;
}

bool
redis_close(struct redis *redis)
{
	if (!workqueue_free(redis->dns))
		return false;
	mailbox_free(redis->mailbox);
	for (unsigned i = 0; i < redis->node_count; i++) {
		if (redis->monitor->probes[i] != NULL)
			redis_probe_free(redis->monitor->probes[i]);
		free(redis->nodes[i]);
	}
	event_free(redis->monitor_timer);
	free(redis->monitor);
	SSL_CTX_free(redis->options.tls);
	explicit_bzero(redis->options.password, sizeof(redis->options.password));
	pthread_mutex_destroy(&redis->lock);
	free(redis);
	return true;
}

void
redis_update(struct redis *redis, const struct config_cluster *config,
	     const struct cluster_keys *keys)
{
	struct redis_conn_options *options = &redis->options;
	const char *user = config->user != NULL ? config->user : "";

	for (unsigned i = 0; i < redis->node_count; i++) {
		/* A connection keeps the rights of the user that it logged in as, so replace it. */
		if (strcmp(user, options->user) != 0)
			redis->nodes[i]->generation++;
		if (redis->monitor->probes[i] != NULL)
			redis_probe_restart(redis->monitor->probes[i]);
	}
	if (keys->tls != NULL)
		SSL_CTX_up_ref(keys->tls);
	SSL_CTX_free(options->tls);
	options->tls = keys->tls;
	memcpy(options->password, keys->password, sizeof(options->password));
	snprintf(options->user, sizeof(options->user), "%s", user);
	snprintf(options->tls_name, sizeof(options->tls_name), "%s",
		 config->tls_name != NULL ? config->tls_name : "");
	options->timeout = config->timeout;
	event_active(redis->monitor_timer, EV_TIMEOUT, 0);
}

uint64_t
redis_capacity(const struct redis *redis)
{
	const struct redis_monitor *monitor = redis->monitor;
	uint64_t capacity = 0;

	for (unsigned i = 0; i < monitor->redis->node_count; i++) {
		const struct redis_probe *probe = monitor->probes[i];

		if (probe != NULL && probe->slot_count > 0 && probe->node->in_use)
			capacity += probe->node->memory_limit;
	}
	return capacity;
}

double
redis_fullness(struct redis *redis, const char *key)
{
	const struct redis_node *node = redis->slot_owners[redis_key_slot(key)];
	uint64_t limit = node != NULL ? node->memory_limit : 0, used;

	if (limit == 0 || (node->oom_at != 0 && clock_now() - node->oom_at < OOM_WINDOW))
		return 1;
	used = node->bytes_sent;
	used += node->memory_used;
	return (double)MIN(used, limit) / (double)limit;
}
