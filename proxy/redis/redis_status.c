#include "proxy/redis/redis_status.h"

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"

/* The status warns of an OOM error or a refused command for this long afterwards. */
#define WARNING_TTL MINUTE
#define MAX_NODE_WARNINGS 3

static const char *const state_names[] = {
	[REDIS_NODE_UP] = "up",           [REDIS_NODE_CONNECTING] = "connecting",
	[REDIS_NODE_DOWN] = "down",       [REDIS_NODE_SLOW] = "slow",
	[REDIS_NODE_REFUSED] = "refused", [REDIS_NODE_UNTRUSTED] = "untrusted",
	[REDIS_NODE_UNFIT] = "unfit",
};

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

unsigned
redis_status_served_slots(const struct redis_topology *topology)
{
	unsigned served = 0;

	for (unsigned i = 0; i < topology->count; i++)
		if (topology->probes[i] != NULL && topology->probes[i]->node->in_use)
			served += topology->probes[i]->slot_count;
	return served;
}

bool
redis_status_shows_node(const struct redis_topology *topology, const struct redis_probe *probe)
{
	return probe->slot_count > 0 || (probe->is_seed && topology->assigned_slots == 0);
}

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
	bool failed = info.state != REDIS_NODE_UP && info.state != REDIS_NODE_CONNECTING;
	bool full = !failed && (is_recent(probe->node->oom_at) || used > limit - limit / 50);

	if (failed && totals->failed++ < MAX_NODE_WARNINGS)
		json_array_append_new(
			warnings, json_sprintf("the cluster's engine at %s is %s: %s", probe->name,
					       info.state == REDIS_NODE_DOWN   ? "down"
					       : info.state == REDIS_NODE_SLOW ? "slow"
									       : "out of use",
					       info.errmsg.text));
	if (full && totals->full++ == 0)
		totals->first_full = probe->name;
	if (probe->slot_count > 0) {
		totals->used += used;
		totals->limit += limit;
	}
	return must(json_pack("{s:s, s:s, s:s?, s:i, s:I, s:I, s:b, s:s?, s:b}", "server",
			      probe->name, "state", state_names[info.state], "reason",
			      failed ? info.errmsg.text : NULL, "slots", (int)probe->slot_count,
			      "memory_bytes", (json_int_t)used, "memory_limit", (json_int_t)limit,
			      "has_maxmemory", probe->has_maxmemory, "policy",
			      probe->policy[0] != '\0' ? probe->policy : NULL, "full", full));
}

static void
add_warnings(const struct redis_topology *topology, struct redis *redis,
	     const struct redis_totals *totals, json_t *warnings)
{
	unsigned unassigned = REDIS_SLOT_COUNT - topology->assigned_slots;

	if (totals->failed > MAX_NODE_WARNINGS)
		json_array_append_new(
			warnings,
			json_sprintf("%u nodes of the cluster's engine are out of use in all",
				     totals->failed));
	if (totals->full > 0)
		json_array_append_new(warnings,
				      json_sprintf("the cluster's engine is full at %s%s; raise "
						   "its maxmemory, or add nodes",
						   totals->first_full,
						   totals->full > 1 ? " and others" : ""));
	if (topology->mode == REDIS_MODE_CLUSTER && topology->assigned_slots < REDIS_SLOT_COUNT)
		json_array_append_new(warnings,
				      json_sprintf("%u slot%s of the cluster's engine %s no node",
						   unassigned, plural(unassigned),
						   unassigned == 1 ? "has" : "have"));
	if (topology->mode == REDIS_MODE_STANDALONE && totals->primaries > 1)
		json_array_append_new(
			warnings, json_string("servers in [cluster] lists several primaries that "
					      "are no Cluster; only the first that is up is used"));
	pthread_mutex_lock(&redis->lock);
	if (is_recent(redis->command_error_at))
		json_array_append_new(warnings,
				      json_sprintf("the cluster's engine refuses commands: %s",
						   redis->command_error.text));
	pthread_mutex_unlock(&redis->lock);
}

json_t *
redis_status_report(const struct redis_topology *topology, struct redis *redis, json_t *warnings)
{
	unsigned served = redis_status_served_slots(topology);
	json_t *nodes = must(json_array());
	struct redis_totals totals = { 0 };

	for (unsigned i = 0; i < topology->count; i++) {
		const struct redis_probe *probe = topology->probes[i];

		if (probe == NULL)
			continue;
		totals.primaries += probe->is_seed && probe->node->in_use;
		if (redis_status_shows_node(topology, probe))
			json_array_append_new(nodes,
					      describe_node(redis, probe, &totals, warnings));
	}
	add_warnings(topology, redis, &totals, warnings);
	return must(json_pack("{s:s, s:s?, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "state",
			      served == REDIS_SLOT_COUNT ? "up"
			      : served > 0               ? "degraded"
							 : "down",
			      "mode", mode_names[topology->mode], "tls",
			      redis->options.keys.tls != NULL, "memory_bytes",
			      (json_int_t)totals.used, "memory_limit", (json_int_t)totals.limit,
			      "commands", (json_int_t)redis->commands, "unanswered",
			      (json_int_t)redis->unanswered, "skipped", (json_int_t)redis->skipped,
			      "errors", (json_int_t)redis->errors, "redirects",
			      (json_int_t)redis->redirects, "nodes", nodes));
}
