#include "proxy/link/health.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

/* Linux delays an ACK by up to 40 ms in order to send it together with the reply. */
#define ACK_DELAY (50 * MILLISECOND)

/* The workers need this long to notice `checking_conns` and ping their connections. */
#define MIN_CONN_CHECK_TIME (250 * MILLISECOND)

/* A shorter silence is probably one lost packet, and does not count as a flap. */
#define MIN_FLAP_DURATION (400 * MILLISECOND)

/*
 * Hold-down begins at FLAP_THRESHOLD flaps, and lasts MIN_HOLD_DOWN, doubled for each further flap.
 * MAX_FLAP_COUNT thus limits it to 256 s. Each FLAP_DECAY_INTERVAL of uptime removes one flap.
 */
#define FLAP_THRESHOLD 3
#define MAX_FLAP_COUNT 10
#define FLAP_DECAY_INTERVAL (30 * SECOND)
#define MIN_HOLD_DOWN (2 * SECOND)

/* After a hold-down, `max_in_flight` starts at 1 and doubles at each of these steps. */
#define SLOW_START_INTERVAL (400 * MILLISECOND)
#define SLOW_START_STEPS 8

/* In a smaller sample, a few losses would already reach LOSS_THRESHOLD. */
#define LOSS_MIN_SEGMENTS 200

/*
 * Congestion control causes some loss on a good link, but far less than LOSS_THRESHOLD. A lossy
 * link must also lose LOSS_PEER_FACTOR times as much as the best other link.
 */
#define LOSS_THRESHOLD 0.02
#define LOSS_PEER_FACTOR 4

static void
set_state(struct health *health, enum link_state state, enum link_use use, const char *reason,
	  int64_t now)
{
	if (state != health->state)
		health->since = now;
	health->state = state;
	health->use = use;
	health->steady_since = health->flap_decay_since = now;
	health->hold_down_until = 0;
	errmsg_set(&health->reason, "%s", reason);
}

static void
clear_verified(struct health *health)
{
	health->has_failed |= health->verified;
	health->verified = false;
}

/* Takes the link out of use, and makes the workers reset their connections to it. */
static void
take_down(struct health *health, enum link_state state, const char *reason, int64_t now)
{
	if (health->use != LINK_USE_NONE)
		health->reset_generation++;
	clear_verified(health);
	health->conns_kept_since = 0;
	set_state(health, state, LINK_USE_NONE, reason, now);
}

static void
hold_down(struct health *health, const char *cause, int64_t now)
{
	int64_t duration = MIN_HOLD_DOWN << (health->flap_count - FLAP_THRESHOLD);
	struct errmsg errmsg;

	errmsg_set(&errmsg, "held out for %g s: %s", clock_seconds(duration), cause);
	set_state(health, LINK_DOWN, LINK_USE_LAST_RESORT, errmsg.text, now);
	health->hold_down_until = now + duration;
}

/*
 * Marks a link that works again as up, or holds it down if it is flapping. A failure while no other
 * link was steady is blamed on the NAS, and is not a flap.
 */
static void
recover(struct health *health, int64_t now)
{
	bool is_flap = health->has_failed && health->others_steady;

	health->has_failed = false;
	if (is_flap)
		health->flap_count = MIN(health->flap_count + 1, MAX_FLAP_COUNT);
	if (is_flap && health->flap_count >= FLAP_THRESHOLD)
		hold_down(health, "it keeps failing", now);
	else
		set_state(health, LINK_UP, LINK_USE_NORMAL, "", now);
}

void
health_init(struct health *health, int64_t link_timeout, int64_t now)
{
	*health = (struct health){ .timeout = link_timeout,
				   .since = now,
				   .no_steady_peer_at = now,
				   .reset_generation = health->reset_generation,
				   .max_in_flight = IN_FLIGHT_UNLIMITED };
	set_state(health, LINK_DOWN, LINK_USE_NONE, "connecting", now);
}

void
health_verified(struct health *health, int64_t now)
{
	health->verified = true;
	if (health->conns_kept_since != 0)
		health->conn_check_deadline = now + MAX(health->timeout / 2, MIN_CONN_CHECK_TIME);
	recover(health, now);
}

void
health_lost(struct health *health, const char *reason, int64_t now)
{
	if (!health->verified)
		return;
	clear_verified(health);
	set_state(health, LINK_SUSPECT, LINK_USE_PAUSED, reason, now);
}

void
health_failed(struct health *health, const char *reason, int64_t now)
{
	take_down(health, LINK_DOWN, reason, now);
}

void
health_rejected(struct health *health, const char *reason, int64_t now)
{
	take_down(health, LINK_REJECTED, reason, now);
}

void
health_unanswered(struct health *health, const char *reason, int64_t now)
{
	if (health->use == LINK_USE_NONE) {
		take_down(health, LINK_DOWN, reason, now);
		return;
	}
	/* The NAS may be slow on all links. Resending the calls would only add to its load. */
	clear_verified(health);
	if (health->conns_kept_since == 0)
		health->conns_kept_since = now;
	set_state(health, LINK_DOWN, MIN(health->use, LINK_USE_LAST_RESORT), reason, now);
}

void
health_faulty(struct health *health, const char *reason, int64_t now)
{
	if (health->state != LINK_UP || !health->others_up)
		return;
	health->flap_count = MIN(MAX(health->flap_count + 1, FLAP_THRESHOLD), MAX_FLAP_COUNT);
	hold_down(health, reason, now);
}

/*
 * Returns whether other links have answered promptly for a whole link_timeout: half of it to become
 * steady, and half since. An overloaded NAS answers in bursts, so a shorter run could be chance.
 */
static bool
is_only_slow_link(const struct health *health, int64_t now)
{
	return now - health->no_steady_peer_at >= health->timeout / 2;
}

/*
 * Decides about the connections that health_unanswered() kept. They are reset if other links turn
 * out to be fine, or if none receives data soon after probes succeed again.
 */
static void
check_kept_conns(struct health *health, const struct health_inputs *inputs, int64_t now)
{
	if (!health->verified) {
		struct errmsg errmsg = health->reason;

		if (is_only_slow_link(health, now))
			take_down(health, LINK_DOWN, errmsg.text, now);
	} else if (inputs->data_rx_at >= health->conns_kept_since) {
		health->conns_kept_since = 0;
	} else if (now >= health->conn_check_deadline + inputs->probe_time) {
		health->reset_generation++;
		health->conns_kept_since = 0;
	}
}

/* Returns why the link is suspect, or NULL if it is not. */
static const char *
suspect_reason(const struct health *health, const struct health_inputs *inputs)
{
	if (inputs->unacknowledged && inputs->silence >= ACK_DELAY + inputs->tcp_rtt)
		return "TCP gets no acknowledgement";
	if (inputs->others_steady && inputs->silence >= health->timeout / 4)
		return "probe timed out while other links answer";
	return NULL;
}

static void
check_silence(struct health *health, const struct health_inputs *inputs, int64_t now)
{
	const char *cause = suspect_reason(health, inputs);
	struct errmsg errmsg;

	/* A busy link to a slow NAS is never silent, so `probe_time` must be short too. */
	if (inputs->silence >= health->timeout / 4 || inputs->probe_time >= health->timeout / 2)
		health->steady_since = now;
	if (inputs->silence >= health->timeout) {
		errmsg_set(&errmsg, "no reply for %g s", clock_seconds(health->timeout));
		if (inputs->unacknowledged || is_only_slow_link(health, now))
			health_failed(health, errmsg.text, now);
		else
			health_unanswered(health, errmsg.text, now);
	} else if (health->state == LINK_UP && cause != NULL) {
		set_state(health, LINK_SUSPECT, LINK_USE_LAST_RESORT, cause, now);
	} else if (health->state == LINK_SUSPECT &&
		   (inputs->silence == 0 || inputs->data_rx_at > health->since) && cause == NULL) {
		health->has_failed |= now - health->since >= MIN_FLAP_DURATION;
		recover(health, now);
	}
}

static void
update_flap_damping(struct health *health, int64_t now)
{
	/* End a hold-down early if no other link is up. */
	if (health->hold_down_until != 0 &&
	    (now >= health->hold_down_until || !health->others_up)) {
		set_state(health, LINK_UP, LINK_USE_NORMAL, "", now);
		health->slow_start_since = now;
	}
	if (health->slow_start_since != 0) {
		int64_t step = (now - health->slow_start_since) / SLOW_START_INTERVAL;

		health->max_in_flight = step < SLOW_START_STEPS ? 1U << step : IN_FLIGHT_UNLIMITED;
	}
	if (health->state == LINK_UP && health->flap_count > 0 &&
	    now - health->flap_decay_since >= FLAP_DECAY_INTERVAL) {
		health->flap_count--;
		health->flap_decay_since = now;
	}
}

void
health_tick(struct health *health, const struct health_inputs *inputs, int64_t now)
{
	health->others_up = inputs->others_up;
	health->others_steady = inputs->others_steady;
	if (!inputs->others_steady)
		health->no_steady_peer_at = now;
	if (health->conns_kept_since != 0)
		check_kept_conns(health, inputs, now);
	if (health->verified)
		check_silence(health, inputs, now);
	update_flap_damping(health, now);
}

bool
health_is_steady(const struct health *health, int64_t now)
{
	return health->state == LINK_UP && now - health->steady_since >= health->timeout / 2;
}

void
health_sample_loss(struct packet_loss *loss, uint64_t segments, uint64_t losses)
{
	if (segments - loss->segments < LOSS_MIN_SEGMENTS)
		return;
	*loss = (struct packet_loss){ .segments = segments,
				      .losses = losses,
				      .ratio = (double)(losses - loss->losses) /
					       (double)(segments - loss->segments),
				      .previous_ratio = loss->ratio };
}

bool
health_is_lossy(const struct packet_loss *loss, double best_peer_ratio)
{
	return MIN(loss->ratio, loss->previous_ratio) >=
	       MAX(LOSS_THRESHOLD, LOSS_PEER_FACTOR * best_peer_ratio);
}

const char *
health_state_name(enum link_state state)
{
	static const char *const names[] = {
		[LINK_DOWN] = "down",
		[LINK_UP] = "up",
		[LINK_SUSPECT] = "suspect",
		[LINK_REJECTED] = "rejected",
	};

	return names[state];
}
