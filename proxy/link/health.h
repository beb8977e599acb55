/*
 * The verdict on a link, from what its probes and TCP show. doc/failover.md gives the rules. Pure.
 */
#ifndef PROXY_LINK_HEALTH_H
#define PROXY_LINK_HEALTH_H

#include <stdbool.h>
#include <stdint.h>

#include "proxy/lib/errmsg.h"

enum link_state {
	LINK_DOWN,
	LINK_UP,
	LINK_SUSPECT,
	LINK_REJECTED,
};

enum link_use {
	LINK_USE_NONE,
	LINK_USE_PAUSED,      /* not until it has been checked again, which will be soon */
	LINK_USE_COMMIT_ONLY, /* it is drained, and takes only the COMMITs that its node is owed */
	LINK_USE_LAST_RESORT, /* for calls that no link in good health can take */
	LINK_USE_NORMAL,
};

#define IN_FLIGHT_UNLIMITED UINT32_MAX

struct health_inputs {
	int64_t silence;     /* for how long a probe has been out with nothing heard; else 0 */
	bool unacknowledged; /* not even TCP has confirmed that probe */
	int64_t tcp_rtt;     /* how long TCP may take to */
	int64_t probe_time;  /* how long the NAS takes to answer one, of late */
	int64_t data_rx_at;
	bool others_up;
	bool others_steady; /* another link has had prompt answers for a while */
};

struct health {
	enum link_state state;
	struct errmsg reason;
	int64_t since;
	enum link_use use;
	uint32_t max_in_flight;    /* the most calls in flight, while it is eased back in */
	unsigned reset_generation; /* counts the times that its connections were abandoned */
	bool verified;             /* it leads to the export; when this turns false, connect anew */

	int64_t timeout;
	bool others_up, others_steady; /* at the last tick */
	int64_t steady_since;
	int64_t no_steady_peer_at; /* when last no other link was steady */
	int64_t conns_kept_since;  /* down, with its connections kept: all links are as slow */
	int64_t conn_check_deadline;

	bool has_failed; /* since it was last up */
	unsigned flap_count;
	int64_t flap_decay_since;
	int64_t hold_down_until, slow_start_since;
};

/* Keeps only the epoch. */
void health_init(struct health *health, int64_t link_timeout, int64_t now);

/* It was found to lead to the export. */
void health_verified(struct health *health, int64_t now);

/* A connection broke. */
void health_lost(struct health *health, const char *reason, int64_t now);

/* No connection could be made, or the export is not served on it. */
void health_failed(struct health *health, const char *reason, int64_t now);

/* A connection was made, and nothing came back. */
void health_unanswered(struct health *health, const char *reason, int64_t now);

/* Probes pass, but it serves calls badly. */
void health_faulty(struct health *health, const char *reason, int64_t now);

void health_rejected(struct health *health, const char *reason, int64_t now);

void health_tick(struct health *health, const struct health_inputs *inputs, int64_t now);

/* Whether it can stand witness that the NAS answers promptly. */
bool health_is_steady(const struct health *health, int64_t now);

/* It works, and is down only for its past. */
static inline bool
health_is_held_down(const struct health *health)
{
	return health->hold_down_until != 0 && health->verified;
}

/* It gives no answers, as far as is known. A link whose connection has just broken may well. */
static inline bool
health_is_unresponsive(const struct health *health)
{
	return health->state != LINK_UP && health->use != LINK_USE_PAUSED &&
	       !health_is_held_down(health);
}

/* It answers again, and the connections that it kept are reset unless one of them does too. */
static inline bool
health_is_checking_conns(const struct health *health)
{
	return health->conns_kept_since != 0 && health->verified;
}

const char *health_state_name(enum link_state state);

struct packet_loss {
	uint64_t segments, losses;    /* at the start of the current sample */
	double ratio, previous_ratio; /* lost in the two samples before it */
};

/* Takes the counts so far, once a second. A sample ends when it has enough packets to judge by. */
void health_sample_loss(struct packet_loss *loss, uint64_t segments, uint64_t losses);

/* `least` is the lowest share among the other links: what all lose is congestion, and no fault. */
bool health_is_lossy(const struct packet_loss *loss, double best_peer_ratio);

#endif
