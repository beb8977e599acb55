/*
 * Watches the links of one export: runs their probers, has health.h judge what they find, and
 * publishes the verdicts to the workers and the log. Main thread.
 */
#ifndef PROXY_LINK_MONITOR_H
#define PROXY_LINK_MONITOR_H

#include "proxy/link/loss.h"
#include "proxy/link/prober.h"
#include "proxy/link/resolver.h"
#include "proxy/link/roster.h"
#include "proxy/state/registry.h"

/* A counter, and how fast it grew in the last second. */
struct trend {
	uint64_t count;
	double per_second;
};

struct watch {
	struct monitor *monitor;
	const struct member *member;
	struct link *link;
	struct prober prober;
	struct health health;
	struct loss loss;
	int64_t idle_at; /* when it was last seen without calls */
	bool reported;   /* the prober has had a finding */
	enum link_state logged_state;
	struct reason logged_reason;
	struct trend calls, bytes_read, bytes_written;
};

struct host {
	struct resolver resolver;
	struct monitor *monitor;
	const struct config_server *server;
	bool has_links; /* its own, or those of a server with the same address */
};

/* Others may read it, for status. */
struct monitor {
	struct event_base *base;
	struct export *export;
	struct registry *registry;
	struct roster roster;
	struct watch *watches[CONFIG_MAX_LINKS]; /* by place in the roster */
	struct host *hosts;
	size_t host_count;
	struct event *tick;
	int64_t started_at, sampled_at, busy_at;
};

struct monitor *monitor_new(struct event_base *base, struct export *export,
			    struct registry *registry, struct jobs *dns);

/* The event loop calls this; so does the simulation, which runs none. Returns when it is next due.
 */
int64_t monitor_tick(struct monitor *monitor, int64_t now);

/* The jobs must have finished. */
void monitor_free(struct monitor *monitor);

#endif
