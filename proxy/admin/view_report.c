#include "proxy/admin/view_report.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"
#include "proxy/tasks/task_json.h"

/* Only this many subtrees are reported, the busiest first. */
#define MAX_REPORTED_SUBTREES 256

static bool
contains_string(const json_t *list, const char *wanted)
{
	const json_t *item;
	size_t i;

	json_array_foreach(list, i, item)
		if (strcmp(json_string_value(item), wanted) == 0)
			return true;
	return false;
}

static bool
is_first_of_node(const struct link_table *table, unsigned index)
{
	for (unsigned i = 0; i < index; i++)
		if (table->entries[i].server != NULL &&
		    table->entries[i].node == table->entries[index].node)
			return false;
	return table->entries[index].server != NULL;
}

/* Also adds `node` to `usable` if one of its links is up. */
static json_t *
describe_node(const struct monitor *monitor, uint32_t node, struct node_list *usable)
{
	json_t *servers = must(json_array());
	bool up = false;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct link_entry *entry = &monitor->table.entries[i];
		char address[ADDRESS_TEXT_SIZE];

		if (entry->server == NULL || entry->node != node)
			continue;
		up |= monitor->mlinks[i]->health.state == LINK_UP;
		if (!contains_string(servers, address_format(&entry->endpoints.server, address)))
			json_array_append_new(servers, json_string(address));
	}
	if (up && usable->count < NODE_LATENCY_MAX_NODES)
		usable->nodes[usable->count++] = node;
	return must(json_pack("{s:I, s:o, s:b}", "node", (json_int_t)node, "servers", servers, "up",
			      up));
}

static json_t *
describe_rule(const struct link_table *table, const struct config_rule *rule, const char *path)
{
	json_t *owners = must(json_array());

	for (unsigned first = 0; first < table->count; first++) {
		uint32_t node = table->entries[first].node;
		bool named = false;

		for (const struct link_entry *entry = table->entries;
		     entry < table->entries + table->count; entry++)
			named |= entry->node == node &&
				 config_servers_contain(rule->servers, rule->server_count,
							entry->server, &entry->endpoints.server);
		if (named && is_first_of_node(table, first))
			json_array_append_new(owners, json_integer(node));
	}
	return must(json_pack("{s:o, s:o}", "path", task_json_escape(path), "owners", owners));
}

static json_t *
describe_subtree(struct routing_view *view, const char *export, const struct latency_report *report,
		 unsigned node_count, bool with_paths)
{
	json_t *owners = must(json_array()), *times = must(json_array());
	char path[PATH_MAX];
	size_t prefix_length =
		(size_t)snprintf(path, sizeof(path), "%s", strcmp(export, "/") != 0 ? export : "");

	for (unsigned i = 0; i < node_count; i++) {
		json_int_t node = report->nodes[i].node;

		if (report->nodes[i].is_owner)
			json_array_append_new(owners, json_integer(node));
		if (report->nodes[i].time > 0)
			json_array_append_new(
				times, json_pack("{s:I, s:f}", "node", node, "ms",
						 (double)report->nodes[i].time / MILLISECOND));
	}
	with_paths =
		with_paths && subtree_map_path(view->subtree_map, report->subtree,
					       path + prefix_length, sizeof(path) - prefix_length);
	return must(
		json_pack("{s:o, s:I, s:b, s:o, s:o}", "path",
			  with_paths ? task_json_escape(path[0] != '\0' ? path : "/") : json_null(),
			  "calls", (json_int_t)report->calls, "complete", report->complete,
			  "owners", owners, "times", times));
}

static int
busier_first(const void *a, const void *b)
{
	uint64_t first = ((const struct latency_report *)a)->calls,
		 second = ((const struct latency_report *)b)->calls;

	return (first < second) - (first > second);
}

static json_t *
list_subtrees(struct routing_view *view, const char *export, const struct node_list *nodes,
	      bool with_paths, int64_t now)
{
	json_t *list = must(json_array());
	struct latency_report report, *all = NULL;
	size_t count = 0;

	for (size_t cursor = 0; node_latency_next(view->latency, &cursor, nodes, now, &report);) {
		all = must(reallocarray(all, count + 1, sizeof(*all)));
		all[count++] = report;
	}
	if (count > 0)
		qsort(all, count, sizeof(*all), busier_first);
	for (size_t i = 0; i < count && i < MAX_REPORTED_SUBTREES; i++)
		json_array_append_new(
			list, describe_subtree(view, export, &all[i], nodes->count, with_paths));
	free(all);
	return list;
}

json_t *
view_report(struct routing_view *view, const struct monitor *monitor, const struct config *config,
	    const struct rule_paths *rule_paths, bool with_paths, int64_t now)
{
	const struct config_export *export = monitor->export->config;
	json_t *nodes = must(json_array()), *rules = must(json_array());
	struct node_list usable = { 0 };

	for (unsigned i = 0; i < monitor->table.count; i++)
		if (is_first_of_node(&monitor->table, i))
			json_array_append_new(
				nodes,
				describe_node(monitor, monitor->table.entries[i].node, &usable));
	for (size_t i = view->subtree_count; i-- > 0;) {
		const struct config_rule *rule = view->subtrees[i].rule;

		if (rule->server_count > 0)
			json_array_append_new(
				rules,
				describe_rule(&monitor->table, rule,
					      rule_paths->rules[rule - config->rules].written));
	}
	return must(json_pack("{s:o, s:s, s:o, s:o, s:o}", "name", task_json_escape(export->name),
			      "routing", config_routing_name(routing_view_policy(view, export)),
			      "nodes", nodes, "rules", rules, "learned",
			      list_subtrees(view, export->name, &usable, with_paths, now)));
}
