/* The status of the Redis nodes. */
#include "proxy/redis/redis.h"

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"
#include "proxy/redis/redis_monitor.h"

/* The status warns of an OOM error or a refused command for this long afterwards. */
#define WARNING_TTL MINUTE

static const char *const mode_names[] = {
	[REDIS_MODE_UNKNOWN] = NULL,
	[REDIS_MODE_STANDALONE] = "standalone",
	[REDIS_MODE_CLUSTER] = "cluster",
};

struct redis_totals {
	uint64_t used, limit;
	unsigned failed, full, primaries;
	const char *first_full;
};

static bool
is_recent(int64_t time)
{
	return time != 0 && clock_now() - time < WARNING_TTL;
}

/* Returns the status of one node, and adds it to `totals`. A node is full from 98% of its limit. */
static json_t *
describe_node(struct redis *redis, const struct redis_probe *probe, struct redis_totals *totals,
	      json_t *warnings)
{
	struct redis_node_info info = redis_node_info(redis, probe->node);
	uint64_t used = probe->node->memory_used, limit = probe->node->memory_limit;
	bool failed = kv_health_has_failed(&info.health);
	bool full = !failed && (is_recent(probe->node->oom_at) || used > limit - limit / 50);

	if (failed && totals->failed++ < KV_MAX_NODE_WARNINGS)
		json_array_append_new(warnings,
				      kv_health_warning(&info.health, "Redis", probe->name));
	if (full && totals->full++ == 0)
		totals->first_full = probe->name;
	if (probe->slot_count > 0) {
		totals->used += used;
		totals->limit += limit;
	}

	/* clang-format off */
	return must(json_pack("{s:s, s:s, s:s?, s:i, s:I, s:I, s:b, s:s?, s:b}",
			      "server", probe->name,
			      "state", kv_state_name(info.health.state),
			      "reason", failed ? info.health.errmsg.text : NULL,
			      "slots", (int)probe->slot_count,
			      "memory_bytes", (json_int_t)used,
			      "memory_limit", (json_int_t)limit,
			      "has_maxmemory", probe->has_maxmemory,
			      "policy", probe->policy[0] != '\0' ? probe->policy : NULL,
			      "full", full));
	/* clang-format on */
}

static void
add_warnings(struct redis *redis, const struct redis_totals *totals, json_t *warnings)
{
	const struct redis_monitor *monitor = redis->monitor;
	unsigned unassigned = REDIS_SLOT_COUNT - monitor->assigned_slots;

	if (totals->failed > KV_MAX_NODE_WARNINGS)
		json_array_append_new(warnings, json_sprintf("%u Redis nodes are out of use in all",
							     totals->failed));
	if (totals->full > 0)
		json_array_append_new(warnings,
				      json_sprintf("Redis is full at %s%s; raise "
						   "its maxmemory, or add nodes",
						   totals->first_full,
						   totals->full > 1 ? " and others" : ""));
	if (monitor->mode == REDIS_MODE_CLUSTER && monitor->assigned_slots < REDIS_SLOT_COUNT)
		json_array_append_new(warnings,
				      json_sprintf("%u slot%s of the Redis Cluster %s no node",
						   unassigned, plural(unassigned),
						   unassigned == 1 ? "has" : "have"));
	if (monitor->mode == REDIS_MODE_STANDALONE && totals->primaries > 1)
		json_array_append_new(warnings,
				      json_string("servers in [cluster] lists several primaries "
						  "that do not form a Redis Cluster; only the "
						  "first that is up is used"));
	pthread_mutex_lock(&redis->lock);
	if (is_recent(redis->command_error_at))
		json_array_append_new(warnings, json_sprintf("Redis refuses commands: %s",
							     redis->command_error.text));
	pthread_mutex_unlock(&redis->lock);
}

json_t *
redis_report(struct redis *redis, json_t *warnings)
{
	const struct redis_monitor *monitor = redis->monitor;
	unsigned served = redis_monitor_served_slots(monitor);
	const char *state = served == REDIS_SLOT_COUNT ? "up" : served > 0 ? "degraded" : "down";
	json_t *nodes = must(json_array());
	struct redis_totals totals = { 0 };

	for (unsigned i = 0; i < monitor->redis->node_count; i++) {
		const struct redis_probe *probe = monitor->probes[i];

		if (probe == NULL)
			continue;
		totals.primaries += probe->is_seed && probe->node->in_use;
		if (redis_monitor_shows_node(monitor, probe))
			json_array_append_new(nodes,
					      describe_node(redis, probe, &totals, warnings));
	}
	add_warnings(redis, &totals, warnings);

	/* clang-format off */
	return must(json_pack("{s:s, s:s?, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}",
			      "state", state,
			      "mode", mode_names[monitor->mode],
			      "tls", redis->options.tls != NULL,
			      "memory_bytes", (json_int_t)totals.used,
			      "memory_limit", (json_int_t)totals.limit,
			      "commands", (json_int_t)redis->commands,
			      "unanswered", (json_int_t)redis->unanswered,
			      "skipped", (json_int_t)redis->skipped,
			      "errors", (json_int_t)redis->errors,
			      "redirects", (json_int_t)redis->redirects,
			      "nodes", nodes));
	/* clang-format on */
}
