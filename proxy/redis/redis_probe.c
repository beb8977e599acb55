#include "proxy/redis/redis_probe.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

/*
 * A node in use is probed every PROBE_INTERVAL, and a node out of use every RETRY_INTERVAL. While
 * this host is filling a node quickly, the interval may shrink to MIN_PROBE_INTERVAL.
 */
#define PROBE_INTERVAL SECOND
#define RETRY_INTERVAL (500 * MILLISECOND)
#define MIN_PROBE_INTERVAL (5 * MILLISECOND)

/* Every host probes every node, so most probes send only the cheaper INFO memory. */
#define FULL_INFO_INTERVAL (5 * SECOND)

/* A failed node may have moved, so its name is resolved again within this time. */
#define RESOLVE_AFTER_FAILURE (2 * SECOND)

static void
wake_monitor(const struct redis_probe *probe)
{
	event_active(probe->redis->monitor_timer, EV_TIMEOUT, 0);
}

/*
 * Handles a failure of the current address. While the node is not in use yet, the other addresses
 * of its name are tried before it is set down.
 */
static void
fail_address(struct redis_probe *probe, enum kv_state state, const char *errmsg)
{
	probe->must_reconnect = true;
	probe->responsive = false;
	probe->resolver.due_at = MIN(probe->resolver.due_at, clock_now() + RESOLVE_AFTER_FAILURE);
	if (++probe->attempts < probe->address_count && !probe->node->in_use)
		probe->probed_at = 0;
	else
		redis_node_set_down(probe->redis, probe->node, state, errmsg);
	wake_monitor(probe);
}

static void
on_conn_failed(void *context, enum kv_state state, const char *errmsg, bool busy)
{
	struct redis_probe *probe = context;

	/* Redis may just have closed an idle connection. The next probe will tell. */
	if (!busy && state == KV_DOWN && probe->responsive) {
		probe->must_reconnect = true;
		probe->probed_at = MIN(probe->probed_at, clock_now() - RETRY_INTERVAL);
	} else if (!probe->must_reconnect) {
		fail_address(probe, state, errmsg);
	}
}

static void
send_command(struct redis_probe *probe, struct kv_request *request, const char *name,
	     const char *subcommand, void (*on_reply)(struct kv_request *, const void *))
{
	struct redis_command command = REDIS_COMMAND(NULL, name, subcommand);

	*request = (struct kv_request){ .on_reply = on_reply };
	redis_request_format(request, &command);
	kv_conn_send(probe->conn, request);
}

/* Frees the command in `request`, and returns whether `reply` is a result to act on. */
static bool
accept_reply(struct redis_probe *probe, struct kv_request *request, const redisReply *reply)
{
	struct errmsg errmsg;

	redis_request_clear(request);
	if (reply == NULL || probe->must_reconnect)
		return false;
	if (reply->type != REDIS_REPLY_ERROR)
		return true;
	fail_address(probe, redis_reply_is_error(reply, "NOPERM") ? KV_REFUSED : KV_UNFIT,
		     errmsg_set(&errmsg, "it says \"%s\"", ESCAPED(reply->str)));
	return false;
}

/*
 * Replication and AOF buffers do not count toward maxmemory, so they are subtracted. A node without
 * maxmemory is allowed half of its machine's memory.
 */
static void
update_memory(struct redis_probe *probe, const redisReply *info)
{
	uint64_t used = redis_reply_info_bytes(info, "used_memory"),
		 limit = redis_reply_info_bytes(info, "maxmemory");
	uint64_t not_counted = redis_reply_info_bytes(info, "mem_not_counted_for_evict");
	struct redis_node *node = probe->node;

	probe->has_maxmemory = limit > 0;
	redis_reply_info_value(info, "maxmemory_policy", probe->policy);
	node->memory_limit =
		limit > 0 ? limit : redis_reply_info_bytes(info, "total_system_memory") / 2;
	node->memory_used = used - MIN(used, not_counted);
	node->bytes_sent -= probe->bytes_sent;
}

static void
on_info_memory(struct kv_request *request, const void *argument)
{
	struct redis_probe *probe = CONTAINER_OF(request, struct redis_probe, info_request);
	const redisReply *reply = argument;

	if (accept_reply(probe, request, reply))
		update_memory(probe, reply);
}

static void
on_cluster_info(struct kv_request *request, const void *argument)
{
	struct redis_probe *probe = CONTAINER_OF(request, struct redis_probe, info_request);
	const redisReply *reply = argument;

	if (!accept_reply(probe, request, reply))
		return;
	if (redis_reply_info_equals(reply, "cluster_state", "ok"))
		redis_node_set_up(probe->redis, probe->node, &probe->address);
	else
		redis_node_set_down(probe->redis, probe->node, KV_UNFIT,
				    "it says that the Cluster is down");
	wake_monitor(probe);
}

/* Returns why a node with this INFO cannot be used, or NULL if it can. */
static const char *
unfit_reason(const redisReply *info, bool clustered)
{
	if (redis_reply_info_equals(info, "redis_mode", "sentinel") ||
	    redis_reply_info_equals(info, "server_mode", "sentinel"))
		return "it is a Sentinel; list the primary and its replicas in servers";
	if (redis_reply_info_bytes(info, "used_memory") == 0)
		return "its INFO is not that of Valkey or Redis";
	if (redis_reply_info_equals(info, "loading", "1"))
		return "it is loading its data";
	if (!clustered && !redis_reply_info_equals(info, "role", "master"))
		return "it is a replica; list its primary in servers";
	return NULL;
}

static void
on_info(struct kv_request *request, const void *argument)
{
	struct redis_probe *probe = CONTAINER_OF(request, struct redis_probe, info_request);
	const redisReply *reply = argument;
	const char *errmsg;

	if (!accept_reply(probe, request, reply))
		return;
	probe->clustered = redis_reply_info_equals(reply, "cluster_enabled", "1");
	if ((errmsg = unfit_reason(reply, probe->clustered)) != NULL) {
		fail_address(probe, KV_UNFIT, errmsg);
		probe->must_reconnect = probe->address_count > 1;
		return;
	}
	probe->responsive = true;
	update_memory(probe, reply);
	if (probe->clustered) {
		send_command(probe, request, "CLUSTER", "INFO", on_cluster_info);
	} else {
		redis_node_set_up(probe->redis, probe->node, &probe->address);
		wake_monitor(probe);
	}
}

static void
on_cluster_slots(struct kv_request *request, const void *argument)
{
	struct redis_probe *probe = CONTAINER_OF(request, struct redis_probe, slots_request);
	const redisReply *reply = argument;

	if (accept_reply(probe, request, reply))
		probe->on_slot_map(probe, reply);
}

bool
redis_probe_request_slots(struct redis_probe *probe, redis_slot_map_fn *on_slot_map)
{
	if (!probe->responsive || !probe->clustered || probe->must_reconnect ||
	    probe->conn == NULL || probe->slots_request.bytes != NULL)
		return false;
	probe->on_slot_map = on_slot_map;
	send_command(probe, &probe->slots_request, "CLUSTER", "SLOTS", on_cluster_slots);
	return true;
}

static void
on_resolved(struct resolver *resolver, const struct addrinfo *addresses)
{
	struct redis_probe *probe = CONTAINER_OF(resolver, struct redis_probe, resolver);
	bool still_listed = false;

	probe->address_count = 0;
	for (; addresses != NULL && probe->address_count < REDIS_PROBE_MAX_ADDRESSES;
	     addresses = addresses->ai_next) {
		union address *address = &probe->addresses[probe->address_count];

		if (addresses->ai_addrlen > sizeof(*address))
			continue;
		memcpy(address, addresses->ai_addr, addresses->ai_addrlen);
		still_listed |= address_equal(address, &probe->address);
		probe->address_count++;
	}
	if (!still_listed)
		redis_probe_restart(probe);
	wake_monitor(probe);
}

static void
disconnect(struct redis_probe *probe)
{
	if (probe->conn != NULL)
		kv_conn_free(probe->conn);
	probe->conn = NULL;
	probe->must_reconnect = false;
}

static bool
is_due(const struct redis_probe *probe, int64_t now)
{
	int64_t elapsed = now - probe->probed_at, hold_down_until;

	if (probe->probed_at == 0)
		return true;
	if (probe->node->in_use)
		return elapsed >= (redis_node_memory_is_stale(probe->node) ? MIN_PROBE_INTERVAL
									   : PROBE_INTERVAL);
	hold_down_until = redis_node_info(probe->redis, probe->node).health.hold_down_until;
	return elapsed >= RETRY_INTERVAL ||
	       (probe->probed_at < hold_down_until && hold_down_until <= now);
}

void
redis_probe_tick(struct redis_probe *probe, int64_t now)
{
	enum kv_state state;

	if (probe->must_reconnect)
		disconnect(probe);
	if (probe->resolver.host != NULL)
		resolver_tick(&probe->resolver, now);
	if (probe->address_count == 0) {
		if (probe->resolver.errmsg.text[0] != '\0')
			redis_node_set_down(probe->redis, probe->node, KV_DOWN,
					    probe->resolver.errmsg.text);
		return;
	}
	if (probe->info_request.bytes != NULL || !is_due(probe, now))
		return;
	/*
	 * An established connection survives a change of the password or of a certificate. So a
	 * node that refused a login or a handshake has to be probed over a new connection.
	 */
	state = redis_node_info(probe->redis, probe->node).health.state;
	if (state == KV_REFUSED || state == KV_UNTRUSTED)
		disconnect(probe);
	if (probe->conn == NULL) {
		probe->address = probe->addresses[probe->attempts % probe->address_count];
		address_set_port(&probe->address, probe->endpoint.port);
		probe->conn = redis_conn_new(event_get_base(probe->redis->monitor_timer),
					     &probe->redis->options, &probe->address,
					     probe->endpoint.host, on_conn_failed, probe);
		probe->full_info_at = 0;
	}
	probe->probed_at = now;
	probe->bytes_sent = probe->node->bytes_sent;
	if (probe->node->in_use && probe->full_info_at != 0 &&
	    now - probe->full_info_at < FULL_INFO_INTERVAL) {
		send_command(probe, &probe->info_request, "INFO", "memory", on_info_memory);
	} else {
		probe->full_info_at = now;
		send_command(probe, &probe->info_request, "INFO", "default", on_info);
	}
}

void
redis_probe_restart(struct redis_probe *probe)
{
	probe->must_reconnect = true;
	probe->probed_at = 0;
}

void
redis_probe_suspend(struct redis_probe *probe)
{
	if (probe->conn == NULL && probe->probed_at == 0 && !probe->node->in_use)
		return;
	disconnect(probe);
	probe->responsive = false;
	probe->probed_at = 0;
	redis_node_set_down(probe->redis, probe->node, KV_CONNECTING, "");
}

struct redis_probe *
redis_probe_new(struct redis *redis, struct redis_node *node,
		const struct config_endpoint *endpoint)
{
	struct redis_probe *probe = NEW(struct redis_probe);

	probe->redis = redis;
	probe->node = node;
	probe->endpoint = *endpoint;
	probe->logged_state = KV_CONNECTING;
	endpoint_format(endpoint, probe->name);
	if (address_parse(&probe->addresses[0], endpoint->host))
		probe->address_count = 1;
	else
		probe->resolver = (struct resolver){ .host = probe->endpoint.host,
						     .workqueue = redis->dns,
						     .resolved = on_resolved };
	return probe;
}

void
redis_probe_free(struct redis_probe *probe)
{
	disconnect(probe);
	free(probe);
}
