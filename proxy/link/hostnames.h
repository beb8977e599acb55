/*
 * Keeps an export's link table up to date with the addresses of the host names in its `servers`.
 * All exports that list a name share its lookups. Only the main thread may call these functions.
 *
 * The candidates of a name are the addresses that DNS gives, and those whose links still work. Each
 * host ranks them by a hash of the address and of its own name and machine ID (rendezvous hashing),
 * and uses the first `max_addresses` that have not failed. So hosts spread evenly over a large
 * pool, and all exports and all runs of one host choose alike. A failed address keeps its links
 * while DNS gives it, and replaces the spare again when it recovers.
 */
#ifndef PROXY_LINK_HOSTNAMES_H
#define PROXY_LINK_HOSTNAMES_H

#include <sys/queue.h>

#include "proxy/lib/resolver.h"
#include "proxy/link/health.h"
#include "proxy/link/link_table.h"

/* One name in one export's `servers`. */
struct hostname {
	LIST_ENTRY(hostname) entry, user_entry;
	struct shared_name *shared;
	const struct resolver *resolver; /* that of `shared` */
	struct hostnames *hostnames;
	const struct config_server *server;
	bool has_links;    /* the link table has one of its addresses, under any server */
	int64_t chosen_at; /* when its addresses were last chosen, or 0 if that is due */
};

struct hostnames {
	/* The owner sets these fields. */
	struct link_table *table;
	struct workqueue *dns;
	void (*resolved)(struct hostnames *hostnames); /* called when `table` has changed */
	const struct health *(*link_health)(struct hostnames *hostnames, unsigned index);

	LIST_HEAD(, hostname) list; /* the owner may read this */
};

/* Adopts the host names in table->config, at the start and after a reload. */
void hostnames_update(struct hostnames *hostnames);

/* Starts the lookups that are due, and replaces addresses that have failed. */
void hostnames_tick(struct hostnames *hostnames, int64_t now);

/* Returns how many names have not finished their first lookup, or are about to bring more links. */
size_t hostnames_pending_count(const struct hostnames *hostnames);

/* Returns whether every name has links, and none is about to bring more. */
bool hostnames_all_have_links(const struct hostnames *hostnames);

/* Returns whether one of the names gives the address, which may be a spare without a link. */
bool hostnames_have_address(const struct hostnames *hostnames, const union address *address);

/* Frees all names. A lookup that is running frees what it needs when it ends. */
void hostnames_clear(struct hostnames *hostnames);

#endif
