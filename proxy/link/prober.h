/*
 * Finds out where one link leads (rpcbind, MNT, GETATTR of the root), and then sends NULL calls on
 * that connection. It passes no verdicts, and carries no user's calls. Main thread.
 */
#ifndef PROXY_LINK_PROBER_H
#define PROXY_LINK_PROBER_H

#include "proxy/config/config.h"
#include "proxy/link/channel.h"
#include "proxy/link/health.h"
#include "proxy/link/identity.h"

enum finding {
	FINDING_EXPORT,     /* see prober->identity; probing has begun */
	FINDING_NO_EXPORT,  /* the NAS answers that the known root is gone; probing has begun */
	FINDING_LOST,       /* the connection broke while probing */
	FINDING_FAILED,     /* no connection, or no export behind it */
	FINDING_UNANSWERED, /* a connection, and silence */
	FINDING_REFUSED,    /* the NAS will not let us mount, or TLS is refused */
};

enum prober_step {
	STEP_REST,
	STEP_FIND_NFS,
	STEP_FIND_MOUNT,
	STEP_MOUNT,
	STEP_CHECK,
	STEP_PROBE,
};

struct prober {
	/* Set by the owner. Unless probing has begun, it tries again by itself. */
	struct event_base *base;
	const struct config_export *config;
	struct endpoints endpoints;      /* the prober sets the server's port to that of NFS */
	struct tls_peer tls;             /* for NFS alone */
	const struct identity *expected; /* or NULL; lets a link come back without mountd */
	void (*found)(struct prober *prober, enum finding finding, const char *reason);

	/* For the owner to read. */
	struct identity identity;
	struct reason refusal; /* why the export cannot be mounted here; or empty */
	int64_t began_at;      /* when the latest check did */
	uint16_t mount_port;
	union address local;
	int64_t round_trip;       /* of NULL calls, smoothed; 0 if unknown */
	int64_t least_round_trip; /* it creeps up, to follow a new route */

	enum prober_step step;
	struct channel *channel;
	struct call call;
	char path[CONFIG_MAX_PATH + 1]; /* for the call, which may outlast the config */
	struct exchange exchange;
	struct reason break_reason;
	bool break_is_refusal;
	int64_t asked_at; /* 0 while no call is out */
	int64_t answered_at;
	int64_t last_asked_at; /* of the call that was answered then */
	int64_t next_try, back_off, patience;
	_Atomic int64_t heard_at;
};

/* A prober whose other fields are zero starts at its first tick. */
void prober_tick(struct prober *prober, int64_t now);

/* Drops the connection, and tries again after the back-off. */
void prober_rest(struct prober *prober, int64_t now);

/* The link has stayed well, so the next failure is retried at once. */
void prober_forgive(struct prober *prober);

/* After a change to `tls`: shakes hands anew, or tries again at once if it is resting. */
void prober_recheck(struct prober *prober);

/* Goes through all steps again if it is probing, or tries again at once if it is resting. */
void prober_check_anew(struct prober *prober);

/*
 * Sends a GETATTR of the root as a probe, and checks anew if its reply is not as before. Returns
 * false if a call is out or nothing is connected.
 */
bool prober_probe_root(struct prober *prober);

/* Sends a probe, unless one is out or nothing is connected, or it last heard within `interval`. */
void prober_probe(struct prober *prober, int64_t interval, int64_t now);

/* Fills in the signs that come from probes, given signs->data_heard_at. */
void prober_signs(const struct prober *prober, struct health_signs *signs, int64_t now);

#endif
