/*
 * The list of an export's links: each server address paired with each local address of the same
 * family. The list changes when the conf file is reloaded and when host names gain or lose
 * addresses. It also numbers the nodes: links share a node if they have the same server address, or
 * if the conf file joins their servers with "+".
 *
 * An entry's index is also its index in the linkset. The table does no I/O and reads no clock. The
 * daemon uses it only on the main thread.
 */
#ifndef PROXY_LINK_LINK_TABLE_H
#define PROXY_LINK_LINK_TABLE_H

#include "proxy/config/config.h"
#include "proxy/lib/clock.h"
#include "proxy/link/connect.h"

struct link_entry {
	const struct config_server *server; /* NULL if the entry is free */
	struct endpoints endpoints;
	uint32_t node;
	int64_t freed_at;
	bool leaving; /* no longer wanted; the daemon removes it once nothing depends on it */
	const char *leaving_reason;
};

struct link_table {
	const struct config_export *config;
	void (*on_change)(struct link_table *table, unsigned index);
	struct link_entry entries[CONFIG_MAX_LINKS];
	unsigned count;
	uint32_t last_node;
	unsigned generation; /* incremented when a link is added, or starts or stops leaving */
};

/*
 * Adds the links to one address of `server`, or keeps them from leaving, and calls on_change() for
 * each new link. Returns false if they do not all fit.
 */
bool link_table_add_address(struct link_table *table, const struct config_server *server,
			    const union address *address, int64_t now);

bool link_table_has_address(const struct link_table *table, const union address *server);

/*
 * Marks the links to one address of a host name as `leaving`, unless the conf file lists the
 * address itself. `reason` must be a constant.
 */
void link_table_release_address(struct link_table *table, const struct config_server *server,
				const union address *address, const char *reason);

/*
 * Switches to a new config while the old one is still valid. Links that the new config lacks are
 * marked as `leaving`. The caller adds new ones with link_table_add_address().
 */
void link_table_update(struct link_table *table, const struct config_export *config);

/* Frees an entry and calls on_change(). The index is reused only after a delay. */
void link_table_remove(struct link_table *table, unsigned index, int64_t now);

#endif
