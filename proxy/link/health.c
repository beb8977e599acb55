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

/* A link is tested if it loses this share, and LOSS_PEER_FACTOR times that of the best other. */
#define LOSS_THRESHOLD 0.015
#define LOSS_PEER_FACTOR 4

/*
 * A loss test may take this many probes and this long, and as much again for each lost probe. It
 * needs so many because bit errors hit a probe about a tenth as often as a full packet.
 */
#define LOSS_TEST_PROBES 1000
#define LOSS_TEST_TIME SECOND
#define LOSS_TEST_FAILURES 3

/* A link has no standing queue if at least one probe in this many is fast. */
#define FAST_PROBE_DIVISOR 16

/* A test is given up if the link still has calls after this long. */
#define LOSS_TEST_TIMEOUT (2 * MINUTE)

/* The time between the tests of a link that keeps passing them doubles between these limits. */
#define MIN_LOSS_TEST_BACKOFF (10 * SECOND)
#define MAX_LOSS_TEST_BACKOFF (5 * MINUTE)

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
	health->loss_test.began_at = health->loss_test.unloaded_at = 0;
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
	health->loss_test = (struct loss_test){ 0 };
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

static void
hold_down_at_once(struct health *health, const char *reason, int64_t now)
{
	health->flap_count = MIN(MAX(health->flap_count + 1, FLAP_THRESHOLD), MAX_FLAP_COUNT);
	hold_down(health, reason, now);
}

void
health_faulty(struct health *health, const char *reason, int64_t now)
{
	if (health->state == LINK_UP && health->others_up)
		hold_down_at_once(health, reason, now);
}

void
health_suspect_loss(struct health *health, double ratio, int64_t now)
{
	struct loss_test *test = &health->loss_test;

	if (health->state != LINK_UP || !health->others_up || test->began_at != 0 ||
	    now - test->ended_at < test->backoff)
		return;
	if (now - test->ended_at >= 2 * MAX_LOSS_TEST_BACKOFF)
		test->backoff = 0;
	*test = (struct loss_test){ .began_at = now, .ratio = ratio, .backoff = test->backoff };
}

static void
end_loss_test(struct loss_test *test, bool found_full, int64_t now)
{
	int64_t backoff = MIN(MAX(2 * test->backoff, MIN_LOSS_TEST_BACKOFF), MAX_LOSS_TEST_BACKOFF);

	*test = (struct loss_test){
		.ratio = test->ratio, .ended_at = now, .backoff = backoff, .found_full = found_full
	};
}

/*
 * A slow NAS still acknowledges a probe within ACK_DELAY, and TCP sends it again only after 200 ms.
 * So one that is unacknowledged in between has been lost, or its reply has.
 */
static void
count_test_probes(struct health *health, const struct health_inputs *inputs, int64_t now)
{
	struct loss_test *test = &health->loss_test;
	uint64_t probes = inputs->probes - test->probes;
	struct errmsg errmsg;

	if (inputs->unacknowledged && inputs->probe_time >= 2 * ACK_DELAY + inputs->tcp_rtt &&
	    test->last_lost != inputs->probes + 1) {
		test->last_lost = inputs->probes + 1;
		test->lost++;
	}
	if (test->lost >= LOSS_TEST_FAILURES &&
	    (inputs->fast_probes - test->fast_probes) * FAST_PROBE_DIVISOR > probes) {
		errmsg_set(&errmsg, "it loses about %.0f%% of its packets", 100 * test->ratio);
		hold_down_at_once(health, errmsg.text, now);
	} else {
		unsigned rounds = 1 + MIN(test->lost, LOSS_TEST_FAILURES);

		if (probes >= (uint64_t)rounds * LOSS_TEST_PROBES ||
		    now - test->unloaded_at >= rounds * LOSS_TEST_TIME)
			end_loss_test(test, true, now);
	}
}

/* Calls that only this link can take may load it again, and the count then starts over. */
static void
run_loss_test(struct health *health, const struct health_inputs *inputs, int64_t now)
{
	struct loss_test *test = &health->loss_test;

	if (!inputs->others_up || now - test->began_at >= LOSS_TEST_TIMEOUT) {
		end_loss_test(test, false, now);
	} else if (inputs->is_loaded) {
		test->unloaded_at = 0;
	} else if (test->unloaded_at != 0) {
		count_test_probes(health, inputs, now);
	} else {
		test->unloaded_at = now;
		test->probes = inputs->probes;
		test->fast_probes = inputs->fast_probes;
		/* The probe in flight may have been dropped under load. */
		test->last_lost = inputs->probes + 1;
		test->lost = 0;
	}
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
suspect_reason(const struct health *health, const struct health_inputs *inputs, int64_t silence)
{
	if (inputs->unacknowledged && silence >= ACK_DELAY + inputs->tcp_rtt)
		return "TCP gets no acknowledgement";
	if (inputs->others_steady && silence >= health->timeout / 4 + inputs->tcp_rtt)
		return "probe timed out while other links answer";
	return NULL;
}

/*
 * ACKs on the link's other connections shorten the silence only while TCP has not delivered the
 * probe. After that they prove nothing, as a frozen NAS still sends them.
 */
static void
check_silence(struct health *health, const struct health_inputs *inputs, int64_t now)
{
	struct errmsg errmsg;
	const char *cause;
	int64_t silence = inputs->silence;

	if (inputs->unacknowledged)
		health->probe_queued_at = inputs->packet_rx_at;
	if (health->probe_queued_at != 0)
		silence = MIN(silence, now - health->probe_queued_at);
	cause = suspect_reason(health, inputs, silence);

	/* A busy link to a slow NAS is never silent, so `probe_time` must be short too. */
	if (silence >= health->timeout / 4 || inputs->probe_time >= health->timeout / 2)
		health->steady_since = now;
	if (silence >= health->timeout) {
		errmsg_set(&errmsg, "no reply for %g s", clock_seconds(health->timeout));
		if (inputs->unacknowledged || is_only_slow_link(health, now))
			health_failed(health, errmsg.text, now);
		else
			health_unanswered(health, errmsg.text, now);
	} else if (health->state == LINK_UP && cause != NULL) {
		set_state(health, LINK_SUSPECT, LINK_USE_LAST_RESORT, cause, now);
	} else if (health->state == LINK_SUSPECT && cause == NULL &&
		   silence < now - health->since) {
		/* A delay in a queue is no flap. It has raised `tcp_rtt`, unlike an outage. */
		health->has_failed |= now - health->since >= MIN_FLAP_DURATION + inputs->tcp_rtt;
		recover(health, now);
	}
}

static uint32_t
get_max_in_flight(const struct health *health, int64_t now)
{
	int64_t step = (now - health->slow_start_since) / SLOW_START_INTERVAL;

	if (health->loss_test.began_at != 0)
		return 0;
	return health->slow_start_since != 0 && step < SLOW_START_STEPS ? 1U << step
									: IN_FLIGHT_UNLIMITED;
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
	if (health->loss_test.began_at != 0)
		run_loss_test(health, inputs, now);
	update_flap_damping(health, now);
	health->max_in_flight = get_max_in_flight(health, now);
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
