#include "proxy/link/health.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

/* How long the connections of a slow NAS get to show life once new ones do. */
#define REVIEW_DELAY (250 * MILLISECOND)

static void
set_state(struct health *health, enum link_state state, enum link_use use, const char *reason,
	  int64_t now)
{
	if (state != health->state)
		health->since = now;
	health->state = state;
	health->use = use;
	health->steady_since = now;
	reason_set(&health->reason, "%s", reason);
}

static void
abandon(struct health *health, enum link_state state, const char *reason, int64_t now)
{
	if (health->use != USE_NONE)
		health->epoch++;
	health->verified = false;
	health->lingering_since = health->review_at = 0;
	set_state(health, state, USE_NONE, reason, now);
}

void
health_init(struct health *health, int64_t link_timeout, int64_t now)
{
	*health = (struct health){ .timeout = link_timeout, .since = now, .epoch = health->epoch };
	set_state(health, LINK_DOWN, USE_NONE, "connecting", now);
}

void
health_verified(struct health *health, int64_t now)
{
	health->verified = true;
	if (health->lingering_since != 0)
		health->review_at = now + REVIEW_DELAY;
	set_state(health, LINK_UP, USE_FREELY, "", now);
}

void
health_lost(struct health *health, const char *reason, int64_t now)
{
	if (!health->verified)
		return;
	health->verified = false;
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
	health->verified = false;
	health->review_at = 0;
	if (health->lingering_since == 0)
		health->lingering_since = now;
	set_state(health, LINK_DOWN, MIN(health->use, USE_LAST_RESORT), reason, now);
}

static void
review_lingering(struct health *health, const struct health_signs *signs, int64_t now)
{
	if (!health->verified) {
		struct reason reason = health->reason;

		if (signs->others_steady)
			abandon(health, LINK_DOWN, reason.text, now);
	} else if (now >= health->review_at) {
		if (signs->data_heard_at < health->lingering_since)
			health->epoch++;
		health->lingering_since = 0;
	}
}

static void
judge_silence(struct health *health, const struct health_signs *signs, int64_t now)
{
	struct reason reason;

	if (signs->silence >= health->timeout / 4)
		health->steady_since = now;
	if (signs->silence < health->timeout)
		return;
	reason_set(&reason, "no reply for %g s", clock_seconds(health->timeout));
	if (signs->unacknowledged || signs->others_steady)
		health_failed(health, reason.text, now);
	else
		health_unanswered(health, reason.text, now);
}

void
health_tick(struct health *health, const struct health_signs *signs, int64_t now)
{
	if (health->lingering_since != 0)
		review_lingering(health, signs, now);
	if (health->verified)
		judge_silence(health, signs, now);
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
