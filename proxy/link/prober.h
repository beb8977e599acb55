/*
 * Finds out where one link leads (rpcbind, MNT, GETATTR of the root), and then sends NULL calls on
 * that connection. It passes no verdicts, and carries no user's calls. Main thread.
 */
#ifndef PROXY_LINK_PROBER_H
#define PROXY_LINK_PROBER_H

#include "proxy/config/config.h"
#include "proxy/core/identity.h"
#include "proxy/link/health.h"
#include "proxy/link/nas_conn.h"

enum probe_result {
	PROBE_EXPORT_FOUND, /* see prober->identity; probing has begun */
	PROBE_NO_EXPORT,    /* the NAS answers that the known root is gone; probing has begun */
	PROBE_LOST,         /* the connection broke while probing */
	PROBE_FAILED,       /* no connection, or no export behind it */
	PROBE_UNANSWERED,   /* a connection, and silence */
	PROBE_REFUSED,      /* the NAS will not let us mount, or TLS is refused */
};

enum prober_step {
	PROBER_IDLE,
	PROBER_GETPORT_NFS,
	PROBER_GETPORT_MOUNT,
	PROBER_MOUNT,
	PROBER_GETATTR,
	PROBER_PROBING,
};

struct prober {
	/* Set by the owner. Unless probing has begun, it tries again by itself. */
	struct event_base *base;
	const struct config_export *config;
	struct endpoints endpoints;      /* the prober sets the server's port to that of NFS */
	struct tls_peer tls;             /* for NFS alone */
	const struct identity *expected; /* or NULL; lets a link come back without mountd */
	void (*on_result)(struct prober *prober, enum probe_result result, const char *reason);

	/* For the owner to read. */
	struct identity identity;
	struct errmsg refusal;  /* why the export cannot be mounted here; or empty */
	int64_t check_began_at; /* when the latest check did */
	uint16_t mount_port;
	union address local;
	int64_t rtt;     /* of NULL calls, smoothed; 0 if unknown */
	int64_t min_rtt; /* it creeps up, to follow a new route */

	enum prober_step step;
	struct nas_conn *conn;
	struct call call;
	char path[CONFIG_MAX_PATH + 1]; /* for the call, which may outlast the config */
	struct rpc_task task;
	struct errmsg conn_errmsg;
	bool tls_refused;
	int64_t sent_at; /* 0 while no call is out */
	int64_t answered_at;
	int64_t last_sent_at; /* of the call that was answered then */
	int64_t retry_at, backoff, reply_timeout;
	_Atomic int64_t last_rx_at;
};

/* A prober whose other fields are zero starts at its first tick. */
void prober_tick(struct prober *prober, int64_t now);

/* Drops the connection, and tries again after the back-off. */
void prober_disconnect(struct prober *prober, int64_t now);

/* The link has stayed well, so the next failure is retried at once. */
void prober_reset_backoff(struct prober *prober);

/* After a change to `tls`: shakes hands anew, or tries again at once if it is resting. */
void prober_restart_tls(struct prober *prober);

/* Goes through all steps again if it is probing, or tries again at once if it is resting. */
void prober_recheck_export(struct prober *prober);

/*
 * Sends a GETATTR of the root as a probe, and checks anew if its reply is not as before. Returns
 * false if a call is out or nothing is connected.
 */
bool prober_probe_root(struct prober *prober);

/* Sends a probe, unless one is out or nothing is connected, or it last heard within `interval`. */
void prober_probe(struct prober *prober, int64_t interval, int64_t now);

/* Fills in the signs that come from probes, given signs->data_heard_at. */
void prober_get_inputs(const struct prober *prober, struct health_inputs *inputs, int64_t now);

#endif
