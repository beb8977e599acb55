/*
 * Watches the links of one export: runs their probers, has health.h judge what they find, and
 * publishes the verdicts to the workers and the log. Main thread.
 */
#ifndef PROXY_EXPORT_MONITOR_H
#define PROXY_EXPORT_MONITOR_H

#include "proxy/export/registry.h"
#include "proxy/link/hostnames.h"
#include "proxy/link/prober.h"
#include "proxy/state/server_set.h"

/* A counter, and how fast it grew in the last second. */
struct rate_counter {
	uint64_t count;
	double per_second;
};

enum link_admin_state {
	LINK_ADMIN_ENABLED,
	LINK_ADMIN_LEAVING, /* it has left the conf file, and serves only while no other link can */
	LINK_ADMIN_DRAINED,
};

struct monitored_link {
	struct monitor *monitor;
	enum link_admin_state admin_state;
	enum link_use max_use; /* that its duty allows */
	const struct link_entry *entry;
	struct link *link;
	struct prober prober;
	struct health health;
	struct packet_loss loss;
	int64_t idle_at; /* when it was last seen without calls */
	bool has_result; /* the prober has had a finding */

	/* The prober's last finding. It outlasts the rest of a link that is rejected. */
	enum root_status root_status;
	struct identity identity; /* of ROOT_SAME and ROOT_DIFFERENT */
	struct errmsg refusal;    /* as in struct prober */
	int64_t checked_at;       /* when the check that found it began */
	int64_t found_at, root_probed_at;

	enum link_state logged_state;
	struct errmsg logged_reason;
	struct rate_counter calls, bytes_read, bytes_written;
};

/* Others may read it, for status. */
struct monitor {
	struct event_base *base;
	struct export *export;
	struct registry *registry; /* NULL in the simulation, where no identity changes */
	struct link_table table;
	struct monitored_link *mlinks[CONFIG_MAX_LINKS]; /* by place in the roster */
	struct hostnames hostnames;
	const struct server_set *drained; /* or NULL */
	struct event *timer;
	int64_t started_at, sampled_at, busy_at;
	int64_t unresponsive_at; /* when a link last became unresponsive */

	int64_t differed_at; /* when a link with a standing last began to show something else */
	enum identity_status identity_status;
	struct identity new_identity; /* of IDENTITY_CHANGED */
	bool withdrawal_pending;      /* see monitor_take_withdrawal() */
};

struct monitor *monitor_new(struct event_base *base, struct export *export,
			    struct registry *registry, struct workqueue *dns,
			    const struct server_set *drained);

/* Goes over to the new config and TLS context, while the workers pause and the old config lasts. */
void monitor_update(struct monitor *monitor);

/* After a change to the drained servers. */
void monitor_update_admin_states(struct monitor *monitor);

/* For IDENTITY_CHANGED, while the workers pause: makes the successor the export's identity. */
void monitor_change_identity(struct monitor *monitor);

/* Whether the export has been found withdrawn since the last call. */
bool monitor_take_withdrawal(struct monitor *monitor);

/* As status and the log show them. A link that carries calls though MNT is refused is rejected. */
enum link_state monitor_link_state(const struct monitored_link *mlink);
const char *monitor_link_reason(const struct monitored_link *mlink, struct errmsg *buffer);

/* Returns the time until the next is due. Public for the simulation, which runs no event loop. */
int64_t monitor_tick(struct monitor *monitor, int64_t now);

/* The jobs must have finished. */
void monitor_free(struct monitor *monitor);

#endif
