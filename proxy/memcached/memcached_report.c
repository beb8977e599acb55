/* The status of the memcached nodes. */
#include "proxy/memcached/memcached.h"

#include "proxy/lib/memory.h"
#include "proxy/memcached/memcached_probe.h"

/* Hosts stop storing well before this, so such a node is being filled by something else. */
#define FULL_SHARE 0.98

struct memcached_totals {
	uint64_t used, limit;
	unsigned nodes, up, failed, full, unreadable, on_loopback;
};

uint64_t
memcached_capacity(const struct memcached *memcached)
{
	uint64_t capacity = 0;

	for (unsigned i = 0; i < memcached->node_count; i++)
		if (memcached_node_is_in_use(memcached, memcached->nodes[i]))
			capacity += memcached->nodes[i]->usage.limit;
	return capacity;
}

static bool
is_full(const struct memcached_node *node, const struct memcached_node_info *info)
{
	return info->health.state == KV_UP && memcached_node_fullness(node) > FULL_SHARE;
}

static json_t *
describe_node(const struct memcached_node *node, const struct memcached_node_info *info)
{
	const struct memcached_stats *stats = &node->probe->stats;
	bool failed = kv_health_has_failed(&info->health);

	/* clang-format off */
	return must(json_pack("{s:s, s:s, s:s?, s:I, s:I, s:b, s:I, s:b, s:b, s:I, s:I, s:I, s:I, s:I}",
			      "server", info->name,
			      "state", kv_state_name(info->health.state),
			      "reason", failed ? info->health.errmsg.text : NULL,
			      "memory_bytes", (json_int_t)node->usage.used,
			      "memory_limit", (json_int_t)node->usage.limit,
			      "full", is_full(node, info),
			      "disk_limit", (json_int_t)stats->extstore_limit_maxbytes,
			      "flushes_early", memcached_stats_flushes_early(stats),
			      "can_list_keys", stats->dump_enabled,
			      "connections", (json_int_t)stats->curr_connections,
			      "max_connections", (json_int_t)stats->max_connections,
			      "read_errors", (json_int_t)stats->badcrc_from_extstore,
			      "refused_reads", (json_int_t)stats->get_oom_extstore,
			      "dropped", (json_int_t)stats->evictions +
					 (json_int_t)stats->extstore_objects_evicted));
	/* clang-format on */
}

static void
count_node(struct memcached_totals *totals, const struct memcached_node *node,
	   const struct memcached_node_info *info, json_t *warnings)
{
	totals->nodes++;
	if (info->health.state == KV_UP) {
		totals->up++;
		totals->used += node->usage.used;
		totals->limit += node->usage.limit;
	}
	if (kv_health_has_failed(&info->health) && totals->failed++ < KV_MAX_NODE_WARNINGS)
		json_array_append_new(warnings,
				      kv_health_warning(&info->health, "memcached", info->name));
	totals->on_loopback += address_is_loopback(&info->address);
	if (memcached_probe_has_read_errors(node->probe) &&
	    totals->unreadable++ < KV_MAX_NODE_WARNINGS)
		json_array_append_new(
			warnings, json_sprintf("memcached at %s cannot read some of its data back; "
					       "check its disks, and their free space",
					       info->name));
	if (is_full(node, info) && totals->full++ < KV_MAX_NODE_WARNINGS)
		json_array_append_new(
			warnings, json_sprintf("memcached at %s is full, and may drop data that "
					       "is in use; let no other program store there",
					       info->name));
}

json_t *
memcached_report(struct memcached *memcached, size_t max_listed, json_t *warnings)
{
	json_t *nodes = memcached_unresolved_names(memcached);
	struct memcached_totals totals = { .nodes = (unsigned)json_array_size(nodes) };
	size_t count = totals.nodes + memcached->listed_count, index;
	const json_t *name;

	json_array_foreach(nodes, index, name)
		if (json_is_string(json_object_get(name, "reason")) &&
		    totals.failed++ < KV_MAX_NODE_WARNINGS)
			json_array_append(warnings, json_object_get(name, "reason"));
	for (unsigned i = 0; i < memcached->node_count; i++) {
		const struct memcached_node *node = memcached->nodes[i];
		struct memcached_node_info info = memcached_node_info(memcached, node);

		if (node->probe == NULL)
			continue;
		count_node(&totals, node, &info, warnings);
		if (count <= max_listed ||
		    (kv_health_has_failed(&info.health) && json_array_size(nodes) < max_listed))
			json_array_append_new(nodes, describe_node(node, &info));
	}
	if (totals.on_loopback > 0 && totals.on_loopback < memcached->listed_count)
		json_array_append_new(
			warnings,
			json_string("a memcached node has a loopback address, so this host "
				    "places keys unlike the others; list the address that "
				    "they use, and check /etc/hosts"));
	if (totals.failed > KV_MAX_NODE_WARNINGS)
		json_array_append_new(
			warnings,
			json_sprintf("%u memcached nodes are out of use in all", totals.failed));

	/* clang-format off */
	return must(json_pack("{s:s, s:s, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:i, s:i, s:i, s:o}",
			      "state", totals.up == 0 ? "down" : totals.up < totals.nodes ? "degraded" : "up",
			      "mode", "memcached",
			      "tls", false,
			      "memory_bytes", (json_int_t)totals.used,
			      "memory_limit", (json_int_t)totals.limit,
			      "commands", (json_int_t)memcached->commands,
			      "unanswered", (json_int_t)memcached->unanswered,
			      "skipped", (json_int_t)memcached->skipped,
			      "errors", (json_int_t)memcached->errors,
			      "redirects", 0,
			      "node_count", (int)totals.nodes,
			      "nodes_up", (int)totals.up,
			      "nodes", nodes));
	/* clang-format on */
}
