/*
 * The state machine of one link. The link monitor feeds it probe results, TCP statistics and the
 * workers' errors, and publishes `state` and `use`. It does no I/O and reads no clock. The daemon
 * calls it only on the main thread. failover.md describes the states as users see them.
 *
 * Silence. A link becomes suspect when TCP does not acknowledge a probe, or when a probe is a
 * quarter of link_timeout late while another link is steady. It goes down after link_timeout.
 *
 * A slow NAS. If TCP still acknowledges and no other link is steady, the whole NAS is probably
 * slow, and resending its calls would only add load. The link then shows as down but keeps its
 * connections. When probes succeed again, the workers ping those connections, and all are reset
 * unless one of them receives data in time.
 *
 * Flap damping. Each failure that the other links did not share adds one to `flap_count`, which
 * decays while the link is up. From FLAP_THRESHOLD on, a link that recovers is held down ("held
 * out" in status) for a time that doubles with each flap, and then goes through slow start. A
 * failed loss test or a blocked connection causes a hold-down at once. The last working link is
 * never held down.
 *
 * A full link. Its queue delays and drops probes, so a probe that TCP has not delivered yet is not
 * late while the link's other connections get acknowledgements.
 *
 * The loss test. A full link can lose more packets than a bad cable does, and neither TCP's
 * counters nor its round trips tell the two apart under load. So heavy loss only starts a test. The
 * link stays up, finishes its calls while new ones go elsewhere, and then carries nothing but one
 * probe after another. It fails if it loses those too, unless their round trips show a queue, which
 * is then other hosts' traffic.
 */
#ifndef PROXY_LINK_HEALTH_H
#define PROXY_LINK_HEALTH_H

#include <stdbool.h>
#include <stdint.h>

#include "proxy/lib/errmsg.h"

/* The state that status and the log show. */
enum link_state {
	LINK_DOWN,
	LINK_UP,
	LINK_SUSPECT,
	LINK_REJECTED,
};

/* Which calls a link may carry. The order matters: a greater value allows more. */
enum link_use {
	LINK_USE_NONE,
	LINK_USE_PAUSED,      /* no new calls until the export is verified again, which is soon */
	LINK_USE_COMMIT_ONLY, /* drained: only COMMITs for the node's uncommitted data */
	LINK_USE_LAST_RESORT, /* only calls that no healthy link can take */
	LINK_USE_NORMAL,
};

#define IN_FLIGHT_UNLIMITED UINT32_MAX

/* What the link monitor has observed at one tick. Times are in nanoseconds. */
struct health_inputs {
	int64_t silence;     /* how long a probe has been in flight with nothing received, or 0 */
	bool unacknowledged; /* TCP has not acknowledged that probe */
	int64_t tcp_rtt;     /* how long an acknowledgement may take */
	int64_t probe_time;  /* the recent response time of probes */
	int64_t data_rx_at;
	int64_t packet_rx_at; /* when a worker's connection last received anything, even an ACK */
	bool is_loaded;       /* its calls in flight could fill a queue */
	uint64_t probes;      /* how many have been answered */
	uint64_t fast_probes; /* how many of those met no queue */
	bool others_up;
	bool others_steady; /* another link passes health_is_steady() */
};

struct loss_test {
	int64_t began_at;             /* 0 while no test is running */
	int64_t unloaded_at;          /* since when the link has carried only probes, or 0 */
	double ratio;                 /* the loss under load that started the test */
	uint64_t probes, fast_probes; /* the inputs at `unloaded_at` */
	uint64_t last_lost;           /* the number of the last probe that was lost */
	unsigned lost;
	int64_t ended_at, backoff; /* a link that has not failed is left alone for a while */
	bool found_full;           /* the last test ran to its end; the owner may clear this */
};

struct health {
	enum link_state state;
	struct errmsg reason;
	int64_t since;
	enum link_use use;
	uint32_t max_in_flight;    /* lower in slow start, and 0 during a loss test */
	unsigned reset_generation; /* incremented to make the workers reset their connections */
	bool verified; /* the prober has connected; once false, the prober must reconnect */

	int64_t timeout;
	bool others_up, others_steady; /* as of the last tick */
	int64_t steady_since;
	int64_t no_steady_peer_at; /* the last tick at which no other link was steady */
	int64_t conns_kept_since;  /* when it went down but kept its connections, or 0 */
	int64_t conn_check_deadline;
	int64_t probe_queued_at; /* when other traffic last showed that a probe is only queued */
	struct loss_test loss_test;

	bool has_failed; /* it has failed since it was last up */
	unsigned flap_count;
	int64_t flap_decay_since;
	int64_t hold_down_until, slow_start_since;
};

/* Starts the link as down. Only `reset_generation` keeps its value. */
void health_init(struct health *health, int64_t link_timeout, int64_t now);

/* Reports that the prober has connected, and got an answer. */
void health_verified(struct health *health, int64_t now);

/* Reports a broken connection. The link is suspect and paused until it is verified again. */
void health_lost(struct health *health, const char *reason, int64_t now);

/* Reports that no connection can be made, or that NFS is not served. Resets all connections. */
void health_failed(struct health *health, const char *reason, int64_t now);

/* Reports that TCP works but the NAS does not reply. Existing connections are kept. */
void health_unanswered(struct health *health, const char *reason, int64_t now);

/* Reports that probes pass but calls suffer. Holds the link down if another link is up. */
void health_faulty(struct health *health, const char *reason, int64_t now);

/* Reports that health_is_lossy() is true, with the loss ratio. Starts a loss test if one is due. */
void health_suspect_loss(struct health *health, double ratio, int64_t now);

/* Returns whether the prober is to send each probe as soon as the last one is answered. */
static inline bool
health_is_counting_probes(const struct health *health)
{
	return health->loss_test.unloaded_at != 0;
}

/* Reports that the link leads to another export, or that the NAS or TLS refuses it. */
void health_rejected(struct health *health, const char *reason, int64_t now);

/* Applies the timeouts, flap damping, slow start and the loss test. */
void health_tick(struct health *health, const struct health_inputs *inputs, int64_t now);

/*
 * Returns whether the link has been up with timely replies for half of link_timeout. A steady link
 * is evidence that the NAS as a whole is not slow.
 */
bool health_is_steady(const struct health *health, int64_t now);

/* Returns whether the link works now, and is down only because of flap damping. */
static inline bool
health_is_held_down(const struct health *health)
{
	return health->hold_down_until != 0 && health->verified;
}

/*
 * Returns whether the link is believed not to answer. A paused link does not count, because one
 * broken connection says little about the next.
 */
static inline bool
health_is_unresponsive(const struct health *health)
{
	return health->state != LINK_UP && health->use != LINK_USE_PAUSED &&
	       !health_is_held_down(health);
}

/* Returns whether probes succeed again while the kept connections have yet to receive data. */
static inline bool
health_is_checking_conns(const struct health *health)
{
	return health->conns_kept_since != 0 && health->verified;
}

const char *health_state_name(enum link_state state);

/* Estimates a link's packet loss from the TCP counters of all its connections. */
struct packet_loss {
	uint64_t segments, losses;    /* the totals at the start of the current sample */
	double ratio, previous_ratio; /* the loss in the last two complete samples */
};

/* Takes the running totals, once a second. A sample ends only when it has enough segments. */
void health_sample_loss(struct packet_loss *loss, uint64_t segments, uint64_t losses);

/*
 * Returns whether the last two samples both show heavy loss. `best_peer_ratio` is the lowest ratio
 * among the other links: loss that all links share is congestion, and not a fault of this one.
 */
bool health_is_lossy(const struct packet_loss *loss, double best_peer_ratio);

#endif
