/*
 * Manages the links of one export. Their probes and health come from link_monitor.h, and are shared
 * with other exports. On top of that, the monitor runs an export check on each link, and lets the
 * link carry calls only if it leads to the export's identity. It publishes each link's state to the
 * workers through struct link, and logs every change.
 *
 * Only the main thread may use it. monitor_internal.h says how the code is divided.
 */
#ifndef PROXY_EXPORT_MONITOR_H
#define PROXY_EXPORT_MONITOR_H

#include "proxy/export/registry.h"
#include "proxy/link/export_check.h"
#include "proxy/link/hostnames.h"
#include "proxy/state/server_set.h"

/* A counter and its rate over the last second. */
struct rate_counter {
	uint64_t count;
	double per_second;
};

/* Whether the operator wants a link to be used, regardless of its health. */
enum link_admin_state {
	LINK_ADMIN_ENABLED,
	LINK_ADMIN_LEAVING, /* removed from the conf file; used only if no other link works */
	LINK_ADMIN_DRAINED,
};

/* The monitor's own state for one link. `link` is the part that the workers see. */
struct monitored_link {
	struct monitor *monitor;
	enum link_admin_state admin_state;
	enum link_use max_use; /* the most that `admin_state` allows */
	const struct link_entry *entry;
	struct link *link;
	struct link_user user;
	struct export_check check;

	/*
	 * While `health.verified`, the link is admitted, and this is a copy of the link monitor's
	 * health. Otherwise it says why the export cannot use the link.
	 */
	struct health health;
	int64_t unconfirmed_since; /* it is admitted, but awaits the check of a new connection */
	bool has_result;           /* it has failed or been checked at least once */

	/* This is the result of the last export check. It is kept while a rejected link is idle. */
	enum root_status root_status;
	struct identity identity; /* valid for ROOT_SAME and ROOT_DIFFERENT */
	struct errmsg refusal;    /* a copy of check.refusal */
	int64_t checked_at;       /* when that check began */
	int64_t found_at, root_probed_at;

	enum link_state logged_state;
	struct errmsg logged_reason;
	struct rate_counter calls, bytes_read, bytes_written;
};

/* Other code on the main thread may read this, as the status report does. */
struct monitor {
	struct event_base *base;
	struct export *export;
	struct registry *registry; /* NULL in the simulation, where identities never change */
	struct link_monitors *link_monitors;
	struct link_table table;
	struct monitored_link *mlinks[CONFIG_MAX_LINKS]; /* indexed like `table` */
	struct hostnames hostnames;
	const struct server_set *drained; /* or NULL */
	struct event *timer;
	int64_t started_at, sampled_at, busy_at;
	int64_t unresponsive_at; /* when any link last became unresponsive */

	char wanted_path[CONFIG_MAX_PATH + 1]; /* the latest from export->wanted_path */
	int64_t differed_at; /* when a trusted server last began to show another root, or none */
	enum identity_status identity_status;
	struct identity new_identity; /* valid for IDENTITY_CHANGED */
	bool withdrawal_pending;      /* see monitor_take_withdrawal() */
};

/* Creates the export's links and starts probing them. `dns` runs the host name lookups. */
struct monitor *monitor_new(struct event_base *base, struct export *export,
			    struct link_monitors *link_monitors, struct registry *registry,
			    struct workqueue *dns, const struct server_set *drained);

/*
 * Applies a reload, with the workers paused and the old config still valid. Call
 * link_monitors_regroup() once all monitors have been updated.
 */
void monitor_update(struct monitor *monitor);

/* Republishes all links after the set of drained servers has changed. */
void monitor_update_admin_states(struct monitor *monitor);

/* Adopts `new_identity` after IDENTITY_CHANGED. The workers must be paused. */
void monitor_change_identity(struct monitor *monitor);

/* Returns whether the NAS has withdrawn the export since the last call. */
bool monitor_take_withdrawal(struct monitor *monitor);

/*
 * These two return the state and the reason that status and the log show. A link on which MNT is
 * refused shows as rejected, even while it carries calls. The reason may be stored in `buffer`.
 */
enum link_state monitor_link_state(const struct monitored_link *mlink);
const char *monitor_link_reason(const struct monitored_link *mlink, struct errmsg *buffer);

/*
 * Runs one tick and returns the delay until the next. The monitor's own timer calls this. It is
 * public for the simulation, which has no event loop.
 */
int64_t monitor_tick(struct monitor *monitor, int64_t now);

/* The `dns` workqueue must have finished its jobs. */
void monitor_free(struct monitor *monitor);

#endif
