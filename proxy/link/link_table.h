/*
 * Which links an export has: its servers paired with its local addresses, as host names gain and
 * lose addresses. A link's place here is its index in the linkset. Pure.
 */
#ifndef PROXY_LINK_LINK_TABLE_H
#define PROXY_LINK_LINK_TABLE_H

#include "proxy/config/config.h"
#include "proxy/lib/clock.h"
#include "proxy/link/connect.h"

/* A name that rotates among a NAS's addresses gives only some in each answer. */
#define LINK_TABLE_ADDRESS_TTL (10 * MINUTE)

struct link_entry {
	const struct config_server *server; /* NULL if the place is vacant */
	struct endpoints endpoints;
	uint32_t node;
	int64_t seen_at; /* or when it was vacated */
	bool leaving;    /* the conf file no longer has it */
};

struct link_table {
	const struct config_export *config;
	void (*on_change)(struct link_table *table, unsigned index);
	struct link_entry entries[CONFIG_MAX_LINKS];
	unsigned count;
	uint32_t last_node;
};

/* Notes that a server has this address. Returns false if there is no room for all its links. */
bool link_table_add_address(struct link_table *table, const struct config_server *server,
			    const union address *address, int64_t now);

bool link_table_has_address(const struct link_table *table, const union address *server);

/* After a host name's answer has been noted, drops the addresses that it has long gone without. */
void link_table_expire(struct link_table *table, const struct config_server *server, int64_t now);

/*
 * Goes over to the export as a new conf file has it, while the old one still lasts. Links that it
 * lacks are marked as leaving, and those that it adds are still to be seen.
 */
void link_table_update(struct link_table *table, const struct config_export *config);

void link_table_remove(struct link_table *table, unsigned index, int64_t now);

#endif
