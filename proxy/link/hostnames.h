/* Keeps an export's roster up to date with the addresses of its host names. Main thread. */
#ifndef PROXY_LINK_HOSTNAMES_H
#define PROXY_LINK_HOSTNAMES_H

#include <sys/queue.h>

#include "proxy/lib/resolver.h"
#include "proxy/link/link_table.h"

struct hostname {
	LIST_ENTRY(hostname) entry;
	struct resolver resolver;
	struct hostnames *hostnames;
	const struct config_server *server; /* NULL once it has left the conf file */
	bool has_links; /* its own, or those of a server with the same address */
};

struct hostnames {
	/* Set by the owner. */
	struct link_table *table;
	struct workqueue *dns;
	void (*resolved)(struct hostnames *hostnames); /* the roster may have changed */

	LIST_HEAD(, hostname) list; /* for the owner to read */
};

/* Goes over to the names of the roster's config. */
void hostnames_update(struct hostnames *hostnames);

void hostnames_tick(struct hostnames *hostnames, int64_t now);

/* How many still wait for the end of their first look-up. */
size_t hostnames_pending_count(const struct hostnames *hostnames);

bool hostnames_all_have_links(const struct hostnames *hostnames);

/* The jobs must have finished. */
void hostnames_clear(struct hostnames *hostnames);

#endif
