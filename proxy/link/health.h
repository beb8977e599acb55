/*
 * The verdict on a link, from what its probes and TCP show. doc/failover.md gives the rules. Pure.
 */
#ifndef PROXY_LINK_HEALTH_H
#define PROXY_LINK_HEALTH_H

#include <stdbool.h>
#include <stdint.h>

#include "proxy/link/reason.h"

enum link_state {
	LINK_DOWN,
	LINK_UP,
	LINK_SUSPECT,
	LINK_REJECTED,
};

enum link_use {
	USE_NONE,
	USE_PAUSED,      /* not until it has been checked again, which will be soon */
	USE_OWED,        /* it is drained, and takes only the COMMITs that its node is owed */
	USE_LAST_RESORT, /* for calls that no link in good health can take */
	USE_FREELY,
};

#define ALLOWANCE_FULL UINT32_MAX

struct health_signs {
	int64_t silence;     /* for how long a probe has been out with nothing heard; else 0 */
	bool unacknowledged; /* not even TCP has confirmed that probe */
	int64_t round_trip;  /* how long TCP may take to */
	int64_t probe_time;  /* how long the NAS takes to answer one, of late */
	int64_t data_heard_at;
	bool others_up;
	bool others_steady; /* another link has had prompt answers for a while */
};

struct health {
	enum link_state state;
	struct reason reason;
	int64_t since;
	enum link_use use;
	uint32_t allowance; /* the most calls in flight, while it is eased back in */
	unsigned epoch;     /* counts the times that its connections were abandoned */
	bool verified;      /* it leads to the export; when this turns false, connect anew */

	int64_t timeout;
	bool others_up, others_steady; /* at the last tick */
	int64_t steady_since;
	int64_t unwitnessed_at;  /* when last no other link was steady */
	int64_t lingering_since; /* down, with its connections kept: all links are as slow */
	int64_t review_at;

	bool has_failed; /* since it was last up */
	unsigned strikes;
	int64_t blameless_since;
	int64_t held_until, eased_since;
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

void health_tick(struct health *health, const struct health_signs *signs, int64_t now);

/* Whether it can stand witness that the NAS answers promptly. */
bool health_steady(const struct health *health, int64_t now);

/* It works, and is down only for its past. */
static inline bool
health_is_held_out(const struct health *health)
{
	return health->held_until != 0 && health->verified;
}

/* It gives no answers, as far as is known. A link whose connection has just broken may well. */
static inline bool
health_is_unresponsive(const struct health *health)
{
	return health->state != LINK_UP && health->use != USE_PAUSED && !health_is_held_out(health);
}

/* It answers again, and the connections that it kept are reset unless one of them does too. */
static inline bool
health_is_under_review(const struct health *health)
{
	return health->lingering_since != 0 && health->verified;
}

const char *link_state_name(enum link_state state);

#endif
