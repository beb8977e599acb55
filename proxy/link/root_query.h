/*
 * The GETATTR with which an export check asks for a root. It can go on the prober's connection,
 * which costs the NAS no other, or on a new one, which shows where the workers' next connection
 * would lead. After a query has got no answer, the next always gets a connection of its own, so
 * that one broken export cannot disturb the others on its link.
 *
 * Only the main thread may use it.
 */
#ifndef PROXY_LINK_ROOT_QUERY_H
#define PROXY_LINK_ROOT_QUERY_H

#include "proxy/link/link_monitor.h"

struct root_query {
	struct link_user *user;

	/* Without a `reply`, the other arguments say what went wrong. */
	void (*done)(struct root_query *query, struct reply *reply, enum probe_result result,
		     const char *reason);

	/* The latest query has had no reply, or only JUKEBOX. The owner may read this. */
	bool unanswered;
	bool unsent; /* it waits for the prober's connection */
	struct handle handle;
	struct probe_conn own;
	struct shared_query *shared; /* the call on the prober's connection, or NULL */
};

/* The caller then sets `done`. */
void root_query_init(struct root_query *query, struct event_base *base, struct link_user *user);

/* The prober's connection is used despite `on_new_conn` if the NAS has too many connections. */
void root_query_send(struct root_query *query, const struct handle *handle, bool on_new_conn);

/* Gives up any query in progress, without calling done(). */
void root_query_cancel(struct root_query *query);

/* Enforces the timeout of a query in progress. */
void root_query_tick(struct root_query *query, int64_t now);

#endif
