#include "proxy/link/link_table.h"

/* This gives every worker time to stop using a removed link before its index is reused. */
#define ENTRY_REUSE_DELAY MINUTE

static bool
is_same_node(const struct link_entry *entry, const struct config_server *server,
	     const union address *address)
{
	return entry->server != NULL &&
	       (address_equal(&entry->endpoints.server, address) ||
		(server->group != 0 && entry->server->group == server->group));
}

/* A node number is never reused, because the old node may still have uncommitted data. */
static uint32_t
assign_node(struct link_table *table, const struct config_server *server,
	    const union address *address)
{
	for (unsigned i = 0; i < table->count; i++)
		if (is_same_node(&table->entries[i], server, address))
			return table->entries[i].node;
	return ++table->last_node;
}

/* Follows a reload that joins or separates servers. A node keeps the number of its first link. */
static void
renumber_nodes(struct link_table *table)
{
	for (struct link_entry *entry = table->entries; entry < table->entries + table->count;
	     entry++) {
		const struct link_entry *peer = NULL;
		bool taken = false;

		if (entry->server == NULL || entry->leaving)
			continue;
		for (const struct link_entry *earlier = table->entries; earlier < entry;
		     earlier++) {
			if (earlier->server == NULL || earlier->leaving)
				continue;
			if (is_same_node(earlier, entry->server, &entry->endpoints.server))
				peer = earlier;
			taken |= earlier->node == entry->node;
		}
		if (peer != NULL)
			entry->node = peer->node;
		else if (taken)
			entry->node = ++table->last_node;
	}
}

static bool
add_link(struct link_table *table, const struct config_server *server, struct endpoints endpoints,
	 int64_t now)
{
	unsigned index = table->count;

	for (unsigned i = 0; i < table->count; i++) {
		struct link_entry *entry = &table->entries[i];

		if (entry->server == NULL) {
			if (now - entry->freed_at >= ENTRY_REUSE_DELAY)
				index = i;
		} else if (address_equal(&entry->endpoints.server, &endpoints.server) &&
			   address_equal(&entry->endpoints.local, &endpoints.local)) {
			if (entry->leaving) {
				entry->server = server;
				entry->leaving = false;
				table->generation++;
				renumber_nodes(table);
			}
			return true;
		}
	}
	if (index == CONFIG_MAX_LINKS)
		return false;
	table->entries[index] =
		(struct link_entry){ .server = server,
				     .endpoints = endpoints,
				     .node = assign_node(table, server, &endpoints.server) };
	if (index == table->count)
		table->count++;
	table->generation++;
	table->on_change(table, index);
	return true;
}

bool
link_table_add_address(struct link_table *table, const struct config_server *server,
		       const union address *address, int64_t now)
{
	const struct config_export *config = table->config;
	bool fits = true;

	if (config->local_count == 0)
		return add_link(table, server, (struct endpoints){ .server = *address }, now);
	for (size_t i = 0; i < config->local_count; i++)
		if (config->locals[i].any.sa_family == address->any.sa_family)
			fits &= add_link(table, server,
					 (struct endpoints){ config->locals[i], *address }, now);
	return fits;
}

bool
link_table_has_address(const struct link_table *table, const union address *server)
{
	for (unsigned i = 0; i < table->count; i++)
		if (table->entries[i].server != NULL &&
		    address_equal(&table->entries[i].endpoints.server, server))
			return true;
	return false;
}

void
link_table_remove(struct link_table *table, unsigned index, int64_t now)
{
	table->entries[index].server = NULL;
	table->entries[index].freed_at = now;
	table->on_change(table, index);
}

void
link_table_release_address(struct link_table *table, const struct config_server *server,
			   const union address *address, const char *reason)
{
	static const struct config_server unnamed;

	if (config_servers_contain(table->config->servers, table->config->server_count, &unnamed,
				   address))
		return;
	for (struct link_entry *entry = table->entries; entry < table->entries + table->count;
	     entry++) {
		if (entry->server != server || !address_equal(&entry->endpoints.server, address))
			continue;
		table->generation += !entry->leaving;
		entry->leaving = true;
		entry->leaving_reason = reason;
	}
}

/* Returns the entry's server in `config`, or NULL if its server or its local address is gone. */
static const struct config_server *
find_in_config(const struct config_export *config, const struct link_entry *entry)
{
	bool has_local =
		config->local_count == 0 && entry->endpoints.local.any.sa_family == AF_UNSPEC;

	for (size_t i = 0; i < config->local_count; i++)
		has_local |= address_equal(&config->locals[i], &entry->endpoints.local);
	for (size_t i = 0; has_local && !config->retired && i < config->server_count; i++)
		if (config_servers_contain(&config->servers[i], 1, entry->server,
					   &entry->endpoints.server))
			return &config->servers[i];
	return NULL;
}

void
link_table_update(struct link_table *table, const struct config_export *config)
{
	static const struct config_server removed_server;

	table->config = config;
	for (struct link_entry *entry = table->entries; entry < table->entries + table->count;
	     entry++) {
		const struct config_server *server;

		if (entry->server == NULL)
			continue;
		server = find_in_config(config, entry);
		entry->server = server != NULL ? server : &removed_server;
		entry->leaving = server == NULL;
		entry->leaving_reason = "it has left the conf file";
	}
	renumber_nodes(table);
}
