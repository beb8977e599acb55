/*
 * Finds out which export one link leads to. The check asks rpcbind for mountd's port, mounts the
 * export, and sends a GETATTR for its root on the prober's connection. After a failure it starts
 * over by itself, with backoff.
 *
 * If mountd refuses the export's path, that may be only a prefix of the NAS's exports. The check
 * then reports the root of a reference export below it: the one in `expected` for as long as that
 * works, and otherwise the first in alphabetical order that does, so that all links choose alike.
 * A NAS may list no exports, so the last resort is a path that someone wants to mount.
 *
 * The check only reports results; the export's monitor decides what they mean. Only the main thread
 * may use it.
 */
#ifndef PROXY_LINK_EXPORT_CHECK_H
#define PROXY_LINK_EXPORT_CHECK_H

#include "proxy/core/identity.h"
#include "proxy/link/link_monitor.h"

enum check_step {
	CHECK_IDLE,    /* until the backoff ends */
	CHECK_WAITING, /* for the prober's connection, or for its turn at mountd */
	CHECK_MOUNTING,
	CHECK_GETATTR,
	CHECK_DONE,
};

struct export_check {
	/* The owner sets these fields after export_check_init(), and keeps them current. */
	struct link_user *user;
	const struct config_export *config;
	const struct identity *expected; /* the known root or NULL; used if MNT fails */
	const char *wanted; /* a path below the export's that a mount asks for, or "" */

	/* The step is CHECK_DONE after PROBE_OK or PROBE_NO_EXPORT, and otherwise CHECK_IDLE. */
	void (*on_result)(struct export_check *check, enum probe_result result, const char *reason);

	/* The owner may read these fields. */
	enum check_step step;
	struct identity identity; /* the root, after PROBE_OK */
	struct errmsg refusal;    /* why the NAS refuses the export on this link, or empty */
	int64_t began_at;         /* when the latest check began */
	int64_t rest_until;       /* a check that was refused need not be repeated before this */
	uint16_t mount_port;

	struct probe_conn mountd;
	struct link_monitor *turn;      /* whose `mountd_conns` counts this check, or NULL */
	char path[CONFIG_MAX_PATH + 1]; /* a copy, as the call may outlive `config` */
	struct export_index exports;    /* empty until the search for a reference needs it */
	unsigned candidates;            /* how many paths that search has tried */
	struct root_query *query;       /* the GETATTR in flight, or NULL */
	bool spares_mountd;             /* see export_check_reconnect() */
	bool mounted;                   /* mountd has given the handle in `identity` */
	int64_t waiting_since, retry_at, backoff;
};

void export_check_init(struct export_check *check, struct event_base *base);

/* Stops the check, which starts again after the backoff. Call this before it is freed. */
void export_check_stop(struct export_check *check, int64_t now);

/* Abandons any check in progress, and begins one as soon as the prober is connected. */
void export_check_restart(struct export_check *check, int64_t now);

/*
 * Does the same after the prober has lost its connection. A NAS that keeps closing connections is
 * spared those to rpcbind and mountd, and gets only the GETATTR.
 */
void export_check_reconnect(struct export_check *check, int64_t now);

/* Makes the next failure retry at once. Call it when the link has been healthy for a while. */
void export_check_reset_backoff(struct export_check *check);

/*
 * Repeats the GETATTR of a check that is done, and restarts the check if the reply has changed.
 * Returns false if it cannot be sent now.
 */
bool export_check_probe_root(struct export_check *check);

/* Starts the step that is due, and enforces the timeout of the current one. */
void export_check_tick(struct export_check *check, int64_t now);

#endif
