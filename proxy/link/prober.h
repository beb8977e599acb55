/*
 * Keeps one NFS connection on a link, and sends NULL calls on it. It asks rpcbind for the port
 * unless that is configured. After a failure it starts over by itself, with backoff.
 *
 * The prober only reports results; the link monitor decides what they mean. Its connection carries
 * some GETATTRs of the export checks too, but no client calls. Only the main thread may use it.
 */
#ifndef PROXY_LINK_PROBER_H
#define PROXY_LINK_PROBER_H

#include "proxy/link/health.h"
#include "proxy/link/probe_conn.h"

/* The steps in the order in which they run. */
enum prober_step {
	PROBER_IDLE,
	PROBER_GETPORT,
	PROBER_CONNECTING, /* until the first NULL is answered */
	PROBER_PROBING,
};

struct prober {
	struct endpoints endpoints; /* the prober fills in the server's NFS port */
	bool port_is_fixed;

	/* The owner may change these two. Call prober_restart_tls() after a change of `tls`. */
	int64_t timeout;
	struct tls_peer tls;
	bool continuous; /* the owner sets this to have each probe follow the last reply at once */

	/*
	 * PROBE_OK means that it has connected, and it is idle after any other result. Only a
	 * connection that has worked gives PROBE_CLOSED or PROBE_LOST.
	 */
	void (*on_result)(struct prober *prober, enum probe_result result, const char *reason);

	/* The owner may read these fields, and clear `auth_error`. */
	enum prober_step step;
	struct probe_conn pconn;
	union address local;
	int64_t connected_at;
	bool rpcbind_hangs;           /* it did not answer before the current connection was made */
	bool auth_error;              /* the NAS has rejected a probe's credential */
	int64_t rtt;                  /* the smoothed round trip of probes, or 0 if unknown */
	int64_t min_rtt;              /* the minimum, which drifts up to follow a route change */
	int64_t base_rtt;             /* the minimum since the connection was made */
	uint64_t probes, fast_probes; /* as in struct health_inputs */
	int64_t answered_at;
	int64_t last_sent_at; /* when the call answered at `answered_at` was sent */

	int64_t retry_at, backoff;
};

/* `port` is 0 to ask rpcbind. The caller then sets `timeout`, `tls` and `on_result`. */
void prober_init(struct prober *prober, struct event_base *base, const struct endpoints *endpoints,
		 uint16_t port);

/* Connects when that is due, and enforces the timeout of the current step. */
void prober_tick(struct prober *prober, int64_t now);

/* Closes the connection. The next one is made after the backoff. */
void prober_disconnect(struct prober *prober, int64_t now);

/* Makes the next failure retry at once. Call it when the link has been healthy for a while. */
void prober_reset_backoff(struct prober *prober);

/* Makes an idle prober connect at its next tick. */
void prober_skip_backoff(struct prober *prober);

/* Reconnects to NFS after `tls` has changed. If the prober is idle, it skips the backoff. */
void prober_restart_tls(struct prober *prober);

/* Sends a NULL probe if none is in flight and the last reply is at least `interval` old. */
void prober_probe(struct prober *prober, int64_t interval, int64_t now);

/* Sets the inputs that are about probes. `data_rx_at` must be set. */
void prober_get_inputs(const struct prober *prober, struct health_inputs *inputs, int64_t now);

#endif
