#include "proxy/view/report.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

/* Only so many are reported, the busiest. */
#define MAX_REGIONS 256

struct ranked {
	uint64_t calls;
	json_t *json;
};

static json_t *
text(const char *string)
{
	char escaped[ESCAPE_SIZE(PATH_MAX)];

	return must(json_string(escape_string(escaped, sizeof(escaped), string)));
}

static bool
has_text(const json_t *list, const char *wanted)
{
	const json_t *item;
	size_t i;

	json_array_foreach(list, i, item)
		if (strcmp(json_string_value(item), wanted) == 0)
			return true;
	return false;
}

static bool
is_first_of_node(const struct link_table *roster, unsigned place)
{
	for (unsigned i = 0; i < place; i++)
		if (roster->entries[i].server != NULL &&
		    roster->entries[i].node == roster->entries[place].node)
			return false;
	return roster->entries[place].server != NULL;
}

static json_t *
describe_node(const struct monitor *monitor, uint32_t node, struct node_list *usable)
{
	json_t *servers = must(json_array());
	bool up = false;

	for (unsigned i = 0; i < monitor->table.count; i++) {
		const struct link_entry *link_entry = &monitor->table.entries[i];
		char address[ADDRESS_TEXT_SIZE];

		if (link_entry->server == NULL || link_entry->node != node)
			continue;
		up |= monitor->mlinks[i]->health.state == LINK_UP;
		if (!has_text(servers, address_format(&link_entry->endpoints.server, address)))
			json_array_append_new(servers, json_string(address));
	}
	if (up && usable->count < REGIONS_MAX_NODES)
		usable->nodes[usable->count++] = node;
	return must(json_pack("{s:I, s:o, s:b}", "node", (json_int_t)node, "servers", servers, "up",
			      up));
}

static json_t *
describe_rule(const struct link_table *roster, const struct config_rule *rule)
{
	json_t *owners = must(json_array());

	for (unsigned first = 0; first < roster->count; first++) {
		uint32_t node = roster->entries[first].node;
		bool named = false;

		for (const struct link_entry *link_entry = roster->entries;
		     link_entry < roster->entries + roster->count; link_entry++)
			named |= link_entry->node == node &&
				 config_servers_name(rule->servers, rule->server_count,
						     link_entry->server,
						     &link_entry->endpoints.server);
		if (named && is_first_of_node(roster, first))
			json_array_append_new(owners, json_integer(node));
	}
	return must(json_pack("{s:o, s:o}", "path", text(rule->path), "owners", owners));
}

static json_t *
describe_region(struct view *view, const char *export, const struct region_report *region,
		unsigned node_count, bool names)
{
	json_t *owners = must(json_array()), *times = must(json_array());
	char path[PATH_MAX];
	size_t top =
		(size_t)snprintf(path, sizeof(path), "%s", strcmp(export, "/") != 0 ? export : "");

	for (unsigned i = 0; i < node_count; i++) {
		json_int_t node = region->nodes[i].node;

		if (region->nodes[i].is_near)
			json_array_append_new(owners, json_integer(node));
		if (region->nodes[i].time > 0)
			json_array_append_new(
				times, json_pack("{s:I, s:f}", "node", node, "ms",
						 (double)region->nodes[i].time / MILLISECOND));
	}
	names = names && atlas_path(view->atlas, region->locus, path + top, sizeof(path) - top);
	return must(json_pack("{s:o, s:I, s:b, s:o, s:o}", "path",
			      names ? text(path[0] != '\0' ? path : "/") : json_null(), "calls",
			      (json_int_t)region->calls, "complete", region->complete, "owners",
			      owners, "times", times));
}

static int
busier_first(const void *a, const void *b)
{
	uint64_t first = ((const struct ranked *)a)->calls,
		 second = ((const struct ranked *)b)->calls;

	return (first < second) - (first > second);
}

static json_t *
list_regions(struct view *view, const char *export, const struct node_list *nodes, bool names,
	     int64_t now)
{
	json_t *list = must(json_array());
	struct region_report region;
	struct ranked *all = NULL;
	size_t count = 0;

	for (size_t cursor = 0; regions_next(view->regions, &cursor, nodes, now, &region);) {
		all = must(reallocarray(all, count + 1, sizeof(*all)));
		all[count++] =
			(struct ranked){ region.calls, describe_region(view, export, &region,
								       nodes->count, names) };
	}
	if (count > 0)
		qsort(all, count, sizeof(*all), busier_first);
	for (size_t i = 0; i < count; i++) {
		if (i < MAX_REGIONS)
			json_array_append(list, all[i].json);
		json_decref(all[i].json);
	}
	free(all);
	return list;
}

json_t *
view_report(struct view *view, const struct monitor *monitor, bool names, int64_t now)
{
	const struct config_export *config = monitor->export->config;
	json_t *nodes = must(json_array()), *rules = must(json_array());
	struct node_list usable = { 0 };

	for (unsigned i = 0; i < monitor->table.count; i++)
		if (is_first_of_node(&monitor->table, i))
			json_array_append_new(
				nodes,
				describe_node(monitor, monitor->table.entries[i].node, &usable));
	for (size_t i = view->subtree_count; i-- > 0;)
		if (view->subtrees[i].rule->server_count > 0)
			json_array_append_new(
				rules, describe_rule(&monitor->table, view->subtrees[i].rule));
	return must(json_pack("{s:o, s:s, s:o, s:o, s:o}", "name", text(config->name), "routing",
			      config_routing_name(view_routing(view, config)), "nodes", nodes,
			      "rules", rules, "learned",
			      list_regions(view, config->name, &usable, names, now)));
}
