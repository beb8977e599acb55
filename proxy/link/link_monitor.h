/*
 * Watches the links of all exports. Exports that reach a server address with equal link_settings
 * are the users of one link_monitor. They share its prober, its health and, through its
 * shared_link, the workers' connections. Each user checks for itself that the link leads to the
 * right export.
 *
 * The NAS may close a connection because the address has moved to another server, or because it
 * has too many. The link's health then does not change, but it is paused until a probe is answered
 * and the users have checked their exports. Once the NAS is known to keep closing connections, only
 * the loss of the prober's own connection calls for that check.
 *
 * Only the main thread may call these functions.
 */
#ifndef PROXY_LINK_LINK_MONITOR_H
#define PROXY_LINK_LINK_MONITOR_H

#include "proxy/link/link.h"
#include "proxy/link/prober.h"

struct link_settings {
	struct endpoints endpoints; /* without ports */
	unsigned port, connections; /* as in struct config_export */
	int64_t timeout;
	struct tls_peer tls; /* borrows the context */
	uint64_t tls_files;  /* equal for contexts that were made from the same files at one time */
};

/* What an export knows about its links other than this one. */
struct link_peers {
	bool up;                 /* one of them could take over */
	bool steady;             /* one of them passes health_is_steady() */
	bool too_slow;           /* together they are too slow to replace this one in a loss test */
	double lowest_loss;      /* the lowest loss ratio of those that are up, or 1 */
	int64_t unresponsive_at; /* when any link last became unresponsive */
};

/* One export's use of a link. */
struct link_user {
	/* The owner sets these fields. */
	struct link_settings settings;
	struct link *link;
	const struct health *health; /* `verified` is true while the export may use the link */
	struct link_peers (*get_peers)(struct link_user *user, int64_t now);
	void (*update)(struct link_user *user, int64_t now); /* called after any change */

	/*
	 * The link monitor sets this when the address may lead elsewhere now. The owner clears it.
	 */
	bool reconnected;

	struct link_monitor *monitor; /* still valid after leaving, but may be reused */
	LIST_ENTRY(link_user) entry;
};

/* The users may read these fields. */
struct link_monitor {
	struct shared_link shared;
	struct link_settings settings;
	LIST_HEAD(, link_user) users;
	int64_t unused_since;

	struct prober prober;
	struct health health;
	bool has_result; /* the prober has reported at least once */
	struct packet_loss loss;
	int64_t sampled_at;
	int64_t idle_at;         /* when it was last seen with no call in flight */
	int64_t prompt_probe_at; /* when the last promptly answered probe was sent */
	unsigned checks; /* export checks that may open connections; set by export_check.c */

	struct conn_limit limit;
	struct link_report closed; /* the connections that were closed since `paused_since` */
	int64_t paused_since;      /* or 0 */
};

struct link_monitors;

struct link_monitors *link_monitors_new(struct event_base *base);

/* All users must have left. */
void link_monitors_free(struct link_monitors *monitors);

/* Makes `user` a user of the monitor for its settings, which is started if there is none. */
void link_monitors_join(struct link_monitors *monitors, struct link_user *user);

/* A monitor without users closes all its connections. */
void link_monitors_leave(struct link_user *user);

/*
 * Follows changes of the users' settings, with the workers paused. A link stays up unless `tls` is
 * turned on or off, or the user has to move to another monitor.
 */
void link_monitors_regroup(struct link_monitors *monitors);

/*
 * Runs one tick and returns the delay until the next. A timer calls this. It is public for the
 * simulation, which has no event loop.
 */
int64_t link_monitors_tick(struct link_monitors *monitors, int64_t now);

/* Makes the workers reset their connections, so that all users' calls are sent again. */
void link_monitor_reset_conns(struct link_monitor *monitor);

#endif
