/*
 * Watches the links of one export: runs their probers, has health.h judge what they find, and
 * publishes the verdicts to the workers and the log. Main thread.
 */
#ifndef PROXY_LINK_MONITOR_H
#define PROXY_LINK_MONITOR_H

#include "proxy/link/hostnames.h"
#include "proxy/link/loss.h"
#include "proxy/link/prober.h"
#include "proxy/link/server_set.h"
#include "proxy/state/registry.h"

/* A counter, and how fast it grew in the last second. */
struct trend {
	uint64_t count;
	double per_second;
};

enum duty {
	DUTY_FULL,
	DUTY_LEAVING, /* it has left the conf file, and serves only while no other link can */
	DUTY_DRAINED,
};

struct watch {
	struct monitor *monitor;
	enum duty duty;
	enum link_use most_use; /* that its duty allows */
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

/* Others may read it, for status. */
struct monitor {
	struct event_base *base;
	struct export *export;
	struct registry *registry;
	struct roster roster;
	struct watch *watches[CONFIG_MAX_LINKS]; /* by place in the roster */
	struct hostnames hostnames;
	const struct server_set *drained; /* or NULL */
	struct event *tick;
	int64_t started_at, sampled_at, busy_at;
	int64_t doubt_at; /* when a link last became unresponsive */
};

struct monitor *monitor_new(struct event_base *base, struct export *export,
			    struct registry *registry, struct jobs *dns,
			    const struct server_set *drained);

/* Goes over to the new config and TLS context, while the workers pause and the old config lasts. */
void monitor_update(struct monitor *monitor);

/* After a change to the drained servers. */
void monitor_assign_duties(struct monitor *monitor);

/* Returns the time until the next is due. Public for the simulation, which runs no event loop. */
int64_t monitor_tick(struct monitor *monitor, int64_t now);

/* The jobs must have finished. */
void monitor_free(struct monitor *monitor);

#endif
