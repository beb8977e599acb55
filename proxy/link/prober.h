/*
 * Checks where one link leads, and then probes it. The export check asks rpcbind for the ports,
 * mounts the export, and sends a GETATTR for its root. The prober keeps that NFS connection and
 * sends NULL calls on it. After a failure it starts over by itself, with backoff.
 *
 * The prober only reports results; health.h and the monitor decide what they mean. It carries no
 * client calls. Only the main thread may use it.
 */
#ifndef PROXY_LINK_PROBER_H
#define PROXY_LINK_PROBER_H

#include "proxy/config/config.h"
#include "proxy/core/identity.h"
#include "proxy/link/health.h"
#include "proxy/link/nas_conn.h"

/* After the first two results the prober is probing. After the others it is idle. */
enum probe_result {
	PROBE_EXPORT_FOUND, /* prober->identity is the export's root */
	PROBE_NO_EXPORT,    /* the NAS says that the known root is gone */
	PROBE_LOST,         /* the connection broke while probing */
	PROBE_FAILED,       /* no connection can be made, or NFS is not served */
	PROBE_UNANSWERED,   /* TCP works, but the NAS does not reply */
	PROBE_REFUSED,      /* the NAS refuses the mount, or TLS is refused */
};

/* The steps in the order in which they run. Comparisons rely on this order. */
enum prober_step {
	PROBER_IDLE,
	PROBER_GETPORT_NFS,
	PROBER_GETPORT_MOUNT,
	PROBER_MOUNT,
	PROBER_GETATTR,
	PROBER_PROBING,
};

struct prober {
	/* The owner sets these fields, and zeroes the rest. */
	struct event_base *base;
	const struct config_export *config;
	struct endpoints endpoints;      /* the prober fills in the server's NFS port */
	struct tls_peer tls;             /* used for NFS, but not for rpcbind or mountd */
	const struct identity *expected; /* the known root or NULL; used if MNT fails */
	void (*on_result)(struct prober *prober, enum probe_result result, const char *reason);

	/* The owner may read these fields. */
	struct identity identity;
	struct errmsg refusal;  /* why the NAS refuses the export on this link, or empty */
	int64_t check_began_at; /* when the latest export check began */
	uint16_t mount_port;
	union address local;
	int64_t rtt;     /* the smoothed round trip of probes, or 0 if unknown */
	int64_t min_rtt; /* the minimum, which drifts up to follow a route change */

	enum prober_step step;
	struct nas_conn *conn;
	struct call call;
	char path[CONFIG_MAX_PATH + 1]; /* a copy, as the call may outlive `config` */
	struct rpc_task task;
	struct errmsg conn_errmsg;
	bool tls_refused;
	int64_t sent_at; /* 0 while no call is in flight */
	int64_t answered_at;
	int64_t last_sent_at; /* when the call answered at `answered_at` was sent */
	int64_t retry_at, backoff, reply_timeout;
	_Atomic int64_t last_rx_at;
};

/* Starts an export check when one is due, and enforces the timeout of its current step. */
void prober_tick(struct prober *prober, int64_t now);

/* Closes the connection. The next export check starts after the backoff. */
void prober_disconnect(struct prober *prober, int64_t now);

/* Makes the next failure retry at once. Call it when the link has been healthy for a while. */
void prober_reset_backoff(struct prober *prober);

/* Reconnects to NFS after `tls` has changed. If the prober is idle, it skips the backoff. */
void prober_restart_tls(struct prober *prober);

/* Repeats the whole export check if the prober is probing. If it is idle, it skips the backoff. */
void prober_recheck_export(struct prober *prober);

/*
 * Sends a GETATTR for the root as a probe, and repeats the export check if the reply has changed.
 * Returns false if a call is already in flight or the prober is not probing.
 */
bool prober_probe_root(struct prober *prober);

/* Sends a NULL probe if none is in flight and the last reply is at least `interval` old. */
void prober_probe(struct prober *prober, int64_t interval, int64_t now);

/* Sets `silence`, `unacknowledged` and `tcp_rtt` in `inputs`, whose `data_rx_at` must be set. */
void prober_get_inputs(const struct prober *prober, struct health_inputs *inputs, int64_t now);

#endif
