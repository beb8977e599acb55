#include "proxy/link/health.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

/* Linux delays an acknowledgement for 40 ms while it hopes to send it along with the reply. */
#define ACK_DELAY (50 * MILLISECOND)

/* The workers' time to see that a link is under review, and to call on its connections. */
#define SHORTEST_REVIEW (250 * MILLISECOND)

/* A shorter silence is one lost packet, and no failure. */
#define BLIP (400 * MILLISECOND)

/* Each failure is a strike, and so much time up takes one away. */
#define STRIKES_TO_HOLD 3
#define MAX_STRIKES 10
#define STRIKE_LIFE (30 * SECOND)
#define FIRST_HOLD (2 * SECOND) /* doubles with each further strike */

/* After a hold a link gets one call at a time, and twice as many after each step. */
#define EASE_STEP (400 * MILLISECOND)
#define EASE_STEPS 8

static void
set_state(struct health *health, enum link_state state, enum link_use use, const char *reason,
	  int64_t now)
{
	if (state != health->state)
		health->since = now;
	health->state = state;
	health->use = use;
	health->steady_since = health->blameless_since = now;
	health->held_until = 0;
	reason_set(&health->reason, "%s", reason);
}

static void
lose_trust(struct health *health)
{
	health->has_failed |= health->verified;
	health->verified = false;
}

static void
abandon(struct health *health, enum link_state state, const char *reason, int64_t now)
{
	if (health->use != USE_NONE)
		health->epoch++;
	lose_trust(health);
	health->lingering_since = 0;
	set_state(health, state, USE_NONE, reason, now);
}

static void
hold_out(struct health *health, const char *cause, int64_t now)
{
	int64_t hold = FIRST_HOLD << (health->strikes - STRIKES_TO_HOLD);
	struct reason reason;

	reason_set(&reason, "held out for %g s: %s", clock_seconds(hold), cause);
	set_state(health, LINK_DOWN, USE_LAST_RESORT, reason.text, now);
	health->held_until = now + hold;
}

/* The link works again. A failure that the other links shared was the NAS's, and does not count. */
static void
recover(struct health *health, int64_t now)
{
	bool strike = health->has_failed && health->others_steady;

	health->has_failed = false;
	if (strike)
		health->strikes = MIN(health->strikes + 1, MAX_STRIKES);
	if (strike && health->strikes >= STRIKES_TO_HOLD)
		hold_out(health, "it keeps failing", now);
	else
		set_state(health, LINK_UP, USE_FREELY, "", now);
}

void
health_init(struct health *health, int64_t link_timeout, int64_t now)
{
	*health = (struct health){ .timeout = link_timeout,
				   .since = now,
				   .unwitnessed_at = now,
				   .epoch = health->epoch,
				   .allowance = ALLOWANCE_FULL };
	set_state(health, LINK_DOWN, USE_NONE, "connecting", now);
}

void
health_verified(struct health *health, int64_t now)
{
	health->verified = true;
	if (health->lingering_since != 0)
		health->review_at = now + MAX(health->timeout / 2, SHORTEST_REVIEW);
	recover(health, now);
}

void
health_lost(struct health *health, const char *reason, int64_t now)
{
	if (!health->verified)
		return;
	lose_trust(health);
	set_state(health, LINK_SUSPECT, USE_PAUSED, reason, now);
}

void
health_failed(struct health *health, const char *reason, int64_t now)
{
	abandon(health, LINK_DOWN, reason, now);
}

void
health_rejected(struct health *health, const char *reason, int64_t now)
{
	abandon(health, LINK_REJECTED, reason, now);
}

void
health_unanswered(struct health *health, const char *reason, int64_t now)
{
	if (health->use == USE_NONE) {
		abandon(health, LINK_DOWN, reason, now);
		return;
	}
	/* The NAS may be slow on all links. Sending its calls again would only add to its load. */
	lose_trust(health);
	if (health->lingering_since == 0)
		health->lingering_since = now;
	set_state(health, LINK_DOWN, MIN(health->use, USE_LAST_RESORT), reason, now);
}

void
health_faulty(struct health *health, const char *reason, int64_t now)
{
	if (health->state != LINK_UP || !health->others_up)
		return;
	health->strikes = MIN(MAX(health->strikes + 1, STRIKES_TO_HOLD), MAX_STRIKES);
	hold_out(health, reason, now);
}

/*
 * Whether other links have been prompt for a whole timeout: to be steady takes the first half of
 * it. An overloaded NAS answers by fits and starts, so a shorter run may be luck.
 */
static bool
is_singled_out(const struct health *health, int64_t now)
{
	return now - health->unwitnessed_at >= health->timeout / 2;
}

static void
review_lingering(struct health *health, const struct health_signs *signs, int64_t now)
{
	if (!health->verified) {
		struct reason reason = health->reason;

		if (is_singled_out(health, now))
			abandon(health, LINK_DOWN, reason.text, now);
	} else if (signs->data_heard_at >= health->lingering_since) {
		health->lingering_since = 0;
	} else if (now >= health->review_at + signs->probe_time) {
		health->epoch++;
		health->lingering_since = 0;
	}
}

/* Returns why the link is suspect, or NULL. */
static const char *
suspicion(const struct health *health, const struct health_signs *signs)
{
	if (signs->unacknowledged && signs->silence >= ACK_DELAY + signs->round_trip)
		return "TCP gets no acknowledgement";
	if (signs->others_steady && signs->silence >= health->timeout / 4)
		return "no reply, while other links have them";
	return NULL;
}

static void
judge_silence(struct health *health, const struct health_signs *signs, int64_t now)
{
	const char *cause = suspicion(health, signs);
	struct reason reason;

	/* A busy link to a slow NAS is never silent, yet shows nothing of how soon replies come. */
	if (signs->silence >= health->timeout / 4 || signs->probe_time >= health->timeout / 2)
		health->steady_since = now;
	if (signs->silence >= health->timeout) {
		reason_set(&reason, "no reply for %g s", clock_seconds(health->timeout));
		if (signs->unacknowledged || is_singled_out(health, now))
			health_failed(health, reason.text, now);
		else
			health_unanswered(health, reason.text, now);
	} else if (health->state == LINK_UP && cause != NULL) {
		set_state(health, LINK_SUSPECT, USE_LAST_RESORT, cause, now);
	} else if (health->state == LINK_SUSPECT &&
		   (signs->silence == 0 || signs->data_heard_at > health->since) && cause == NULL) {
		health->has_failed |= now - health->since >= BLIP;
		recover(health, now);
	}
}

static void
serve_sentence(struct health *health, int64_t now)
{
	/* The last link is never given up. */
	if (health->held_until != 0 && (now >= health->held_until || !health->others_up)) {
		set_state(health, LINK_UP, USE_FREELY, "", now);
		health->eased_since = now;
	}
	if (health->eased_since != 0) {
		int64_t step = (now - health->eased_since) / EASE_STEP;

		health->allowance = step < EASE_STEPS ? 1U << step : ALLOWANCE_FULL;
	}
	if (health->state == LINK_UP && health->strikes > 0 &&
	    now - health->blameless_since >= STRIKE_LIFE) {
		health->strikes--;
		health->blameless_since = now;
	}
}

void
health_tick(struct health *health, const struct health_signs *signs, int64_t now)
{
	health->others_up = signs->others_up;
	health->others_steady = signs->others_steady;
	if (!signs->others_steady)
		health->unwitnessed_at = now;
	if (health->lingering_since != 0)
		review_lingering(health, signs, now);
	if (health->verified)
		judge_silence(health, signs, now);
	serve_sentence(health, now);
}

bool
health_steady(const struct health *health, int64_t now)
{
	return health->state == LINK_UP && now - health->steady_since >= health->timeout / 2;
}

const char *
link_state_name(enum link_state state)
{
	static const char *const names[] = {
		[LINK_DOWN] = "down",
		[LINK_UP] = "up",
		[LINK_SUSPECT] = "suspect",
		[LINK_REJECTED] = "rejected",
	};

	return names[state];
}
