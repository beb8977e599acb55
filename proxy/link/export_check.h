/*
 * Finds out which export one link leads to. A full check asks rpcbind for mountd's port, mounts the
 * export, and sends a GETATTR for its root. After a failure it starts over by itself, with backoff.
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
#include "proxy/link/root_query.h"

enum check_step {
	CHECK_IDLE,    /* until the backoff ends */
	CHECK_WAITING, /* for the prober to connect, or for its turn to open connections */
	CHECK_MOUNTING,
	CHECK_GETATTR,
	CHECK_DONE,
};

/*
 * The last two are only a GETATTR of the known root, and become a full check if that has changed.
 */
enum check_kind {
	CHECK_FULL,
	CHECK_CONFIRM, /* see export_check_reconnect() */
	CHECK_PROBE,   /* see export_check_probe_root() */
};

/* Where the path in `identity` comes from, in the order in which they are tried. */
enum check_source {
	FROM_OWN_PATH,
	FROM_KNOWN_REFERENCE,
	FROM_CANDIDATE,
	FROM_EXPECTED, /* mountd has given no handle */
};

struct export_check {
	/* The owner sets these fields after export_check_init(), and keeps them current. */
	const struct config_export *config;
	const struct identity *expected; /* the known root or NULL; used if MNT fails */
	const char *wanted; /* a path below the export's that a mount asks for, or "" */
	bool passed;        /* the latest result let the link be used; each result clears this */

	/* The step is CHECK_DONE after PROBE_OK or PROBE_NO_EXPORT, and otherwise CHECK_IDLE. */
	void (*on_result)(struct export_check *check, enum probe_result result, const char *reason);

	/* The owner may read these fields. */
	enum check_step step;
	struct identity identity; /* the root, after PROBE_OK */
	struct errmsg refusal;    /* why the NAS refuses the export on this link, or empty */
	int64_t began_at;         /* when the latest full check began */
	int64_t checked_at;       /* when the latest full check that is done began */
	uint16_t mount_port;

	enum check_kind kind;
	enum check_source source;
	struct probe_conn mountd;
	struct root_query query;
	struct link_monitor *turn;      /* whose `checks` counts this one, or NULL */
	char path[CONFIG_MAX_PATH + 1]; /* a copy, as the call may outlive `config` */
	struct export_index exports;    /* empty until the search for a reference needs it */
	unsigned candidates;            /* how many paths that search has tried */
	int64_t list_after;             /* the NAS is not asked for its list again before this */
	int64_t requested_at, retry_at, backoff;
};

void export_check_init(struct export_check *check, struct event_base *base, struct link_user *user);

/* Stops the check, which starts again after the backoff. Call this before it is freed. */
void export_check_stop(struct export_check *check, int64_t now);

/* Abandons any check in progress, and begins a full one as soon as the prober is connected. */
void export_check_restart(struct export_check *check, int64_t now);

/*
 * Checks again after a connection of the link has been lost. An export that had `passed` gets its
 * result from a GETATTR alone, so that calls do not wait for mountd. If the prober has reconnected,
 * a full check follows, unless the NAS keeps closing connections.
 */
void export_check_reconnect(struct export_check *check, int64_t now);

/* Repeats the GETATTR of a check that is done. There is no result unless the root has changed. */
void export_check_probe_root(struct export_check *check, int64_t now);

/* Makes the next failure retry at once. Call it when the link has been healthy for a while. */
void export_check_reset_backoff(struct export_check *check);

/* Starts the step that is due, and enforces the timeout of the current one. */
void export_check_tick(struct export_check *check, int64_t now);

#endif
