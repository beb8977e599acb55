/*
 * Resolves the host names in an export's `servers` periodically, and keeps its link table up to
 * date with their addresses. Only the main thread may call these functions.
 */
#ifndef PROXY_LINK_HOSTNAMES_H
#define PROXY_LINK_HOSTNAMES_H

#include <sys/queue.h>

#include "proxy/lib/resolver.h"
#include "proxy/link/link_table.h"

struct hostname {
	LIST_ENTRY(hostname) entry;
	struct resolver resolver;
	struct hostnames *hostnames;
	const struct config_server *server; /* NULL once removed from the conf file */
	bool has_links; /* the link table has one of its addresses, under any server */
};

struct hostnames {
	/* The owner sets these fields. */
	struct link_table *table;
	struct workqueue *dns;
	void (*resolved)(struct hostnames *hostnames); /* called when `table` may have changed */

	LIST_HEAD(, hostname) list; /* the owner may read this */
};

/* Adopts the host names in table->config, at the start and after a reload. */
void hostnames_update(struct hostnames *hostnames);

/* Starts the lookups that are due, and frees removed names whose lookups have finished. */
void hostnames_tick(struct hostnames *hostnames, int64_t now);

/* Returns how many names have not finished their first lookup. */
size_t hostnames_pending_count(const struct hostnames *hostnames);

bool hostnames_all_have_links(const struct hostnames *hostnames);

/* Frees all names. The `dns` workqueue must have finished its jobs. */
void hostnames_clear(struct hostnames *hostnames);

#endif
