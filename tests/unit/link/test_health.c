/* Tests a link's state machine on a simulated clock: silence, flap damping and packet loss. */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/link/health.h"

#define TIMEOUT (2 * SECOND)
#define TICK (10 * MILLISECOND)

static const struct health_inputs healthy_peers = { .others_up = true, .others_steady = true };

static struct health health;
static int64_t now;

static void
advance(int64_t span, struct health_inputs inputs)
{
	for (int64_t end = now + span; now < end;)
		health_tick(&health, &inputs, now += TICK);
}

static int
bring_up(void **state)
{
	(void)state;
	now = SECOND;
	health = (struct health){ 0 };
	health_init(&health, TIMEOUT, now);
	health_verified(&health, now);
	return 0;
}

static void
fail_and_recover(void)
{
	health_failed(&health, "cut", now);
	health_verified(&health, now);
}

static void
the_state_after_silence_depends_on_tcp_and_the_other_links(void **state)
{
	static const struct {
		const char *why;
		int64_t silence_ms, peers_steady_ms;
		bool unacknowledged;
		enum link_state state;
		enum link_use use;
		unsigned reset_generation;
	} rows[] = {
		{ "a delayed ACK", 49, 5000, true, LINK_UP, LINK_USE_NORMAL, 0 },
		{ "no ACK", 50, 0, true, LINK_SUSPECT, LINK_USE_LAST_RESORT, 0 },
		{ "a little late", 499, 5000, false, LINK_UP, LINK_USE_NORMAL, 0 },
		{ "late alone", 500, 5000, false, LINK_SUSPECT, LINK_USE_LAST_RESORT, 0 },
		{ "all late", 1999, 0, false, LINK_UP, LINK_USE_NORMAL, 0 },
		{ "cut", 2000, 0, true, LINK_DOWN, LINK_USE_NONE, 1 },
		{ "a hung node", 2000, 5000, false, LINK_DOWN, LINK_USE_NONE, 1 },
		{ "a slow NAS", 2000, 0, false, LINK_DOWN, LINK_USE_LAST_RESORT, 0 },
		{ "briefly steady peers", 2000, 500, false, LINK_DOWN, LINK_USE_LAST_RESORT, 0 },
	};

	for (size_t i = 0; i < COUNT(rows); i++) {
		bring_up(state);
		advance(TIMEOUT, (struct health_inputs){ 0 });
		advance(rows[i].peers_steady_ms * MILLISECOND, healthy_peers);
		advance(TICK,
			(struct health_inputs){ .silence = rows[i].silence_ms * MILLISECOND,
						.unacknowledged = rows[i].unacknowledged,
						.others_steady = rows[i].peers_steady_ms > 0 });
		if (health.state != rows[i].state || health.use != rows[i].use ||
		    health.reset_generation != rows[i].reset_generation)
			fail_msg("%s", rows[i].why);
	}
}

static void
hold_down_begins_at_the_third_flap_and_doubles(void **state)
{
	static const int64_t hold_downs[] = { 0, 0, 2, 4, 8, 16, 32, 64, 128, 256, 256 };

	(void)state;
	for (size_t i = 0; i < COUNT(hold_downs); i++) {
		advance(TICK, healthy_peers);
		fail_and_recover();
		if (hold_downs[i] > 0) {
			advance(hold_downs[i] * SECOND - TICK, healthy_peers);
			assert_int_equal(health.use, LINK_USE_LAST_RESORT);
			advance(TICK, healthy_peers);
		}
		assert_int_equal(health.use, LINK_USE_NORMAL);
	}
}

static void
shared_and_rare_failures_cause_no_hold_down(void **state)
{
	(void)state;
	for (int i = 0; i < 10; i++) {
		if (i < 5)
			advance(TICK, (struct health_inputs){ .others_up = true });
		else
			advance(30 * SECOND, healthy_peers);
		fail_and_recover();
		assert_int_equal(health.state, LINK_UP);
	}
}

static void
slow_start_follows_hold_down(void **state)
{
	(void)state;
	advance(TICK, healthy_peers);
	health_faulty(&health, "lossy", now);
	assert_string_equal(health.reason.text, "held out for 2 s: lossy");
	advance(2 * SECOND, healthy_peers);
	for (uint32_t limit = 1; limit <= 128; limit *= 2) {
		assert_int_equal(health.max_in_flight, limit);
		advance(400 * MILLISECOND, healthy_peers);
	}
	assert_int_equal(health.max_in_flight, IN_FLIGHT_UNLIMITED);
}

static void
the_last_link_is_never_held_down(void **state)
{
	(void)state;
	advance(TICK, healthy_peers);
	health_faulty(&health, "lossy", now);
	advance(TICK, (struct health_inputs){ 0 });
	assert_int_equal(health.use, LINK_USE_NORMAL);
	health_faulty(&health, "lossy", now);
	assert_int_equal(health.use, LINK_USE_NORMAL);
}

static void
a_link_with_late_probes_is_not_steady(void **state)
{
	(void)state;
	advance(TIMEOUT, (struct health_inputs){ .probe_time = TIMEOUT / 4 });
	assert_true(health_is_steady(&health, now));
	advance(TICK, (struct health_inputs){ .probe_time = TIMEOUT / 2 });
	assert_false(health_is_steady(&health, now));
}

static void
connections_survive_a_freeze_only_if_one_receives_data(void **state)
{
	for (unsigned dead = 0; dead < 2; dead++) {
		struct health_inputs inputs = { .probe_time = SECOND };

		bring_up(state);
		advance(TICK, (struct health_inputs){ .silence = TIMEOUT });
		health_verified(&health, now);
		advance(inputs.probe_time, inputs);
		assert_int_equal(health.reset_generation, 0);
		inputs.data_rx_at = dead ? 0 : now;
		advance(TICK, inputs);
		assert_int_equal(health_is_checking_conns(&health), dead);
		advance(TIMEOUT / 2, inputs);
		assert_int_equal(health.reset_generation, dead);
	}
}

/* The workers check their connections only every 100 ms, whatever link_timeout is. */
static void
a_short_timeout_leaves_time_to_check_connections(void **state)
{
	(void)state;
	health.timeout = 50 * MILLISECOND;
	health_unanswered(&health, "frozen", now);
	health_verified(&health, now);
	advance(200 * MILLISECOND, (struct health_inputs){ 0 });
	assert_true(health_is_checking_conns(&health));
}

static void
only_lasting_loss_on_one_link_is_suspicious(void **state)
{
	static const struct {
		const char *why;
		uint64_t segments, losses[2]; /* in each of two samples */
		double others;
		bool fault;
	} rows[] = {
		{ "5%", 1000, { 50, 50 }, 0, true },
		{ "1%", 1000, { 10, 10 }, 0, false },
		{ "one burst", 1000, { 0, 500 }, 0, false },
		{ "recovered", 1000, { 500, 0 }, 0, false },
		{ "congestion", 1000, { 50, 50 }, 0.02, false },
		{ "far worse than the others", 1000, { 90, 90 }, 0.02, true },
		{ "too few packets", 199, { 50, 50 }, 0, false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct packet_loss loss = { 0 };

		health_sample_loss(&loss, rows[i].segments, rows[i].losses[0]);
		health_sample_loss(&loss, 2 * rows[i].segments,
				   rows[i].losses[0] + rows[i].losses[1]);
		if (health_is_lossy(&loss, rows[i].others) != rows[i].fault)
			fail_msg("%s", rows[i].why);
	}
}

static void
a_probe_behind_acknowledged_data_is_not_late(void **state)
{
	struct health_inputs inputs = healthy_peers;

	(void)state;
	inputs.unacknowledged = true;
	for (; inputs.silence < 3 * TIMEOUT; inputs.silence += TICK) {
		inputs.packet_rx_at = now;
		advance(TICK, inputs);
		assert_int_equal(health.state, LINK_UP);
	}
	/* Once the probe is delivered, it is the NAS that is silent. */
	inputs.unacknowledged = false;
	for (int64_t waited = 2 * TICK; waited <= TIMEOUT; waited += TICK) {
		inputs.packet_rx_at = now;
		advance(TICK, inputs);
		assert_int_equal(health.state == LINK_UP, waited < TIMEOUT / 4);
	}
	assert_int_equal(health.state, LINK_DOWN);
}

static void
time_in_a_queue_is_no_flap(void **state)
{
	for (int queued = 0; queued <= 1; queued++) {
		struct health_inputs late = healthy_peers, answered = healthy_peers;

		bring_up(state);
		late.unacknowledged = true;
		answered.tcp_rtt = queued ? SECOND : MILLISECOND;
		for (int i = 0; i < 3; i++) {
			for (late.silence = TICK; late.silence < SECOND; late.silence += TICK)
				advance(TICK, late);
			assert_int_equal(health.state, LINK_SUSPECT);
			advance(TICK, answered);
		}
		assert_int_equal(health.state, queued ? LINK_UP : LINK_DOWN);
	}
}

/* Runs a loss test at ten probes a tick. The link loses one in `lost_every`, unless that is 0. */
static void
test_link(uint64_t lost_every, bool has_queue)
{
	struct health_inputs inputs = healthy_peers;

	inputs.is_loaded = true;
	health_tick(&health, &inputs, now);
	health_suspect_loss(&health, 0.05, now);
	advance(SECOND, inputs);
	assert_true(health.state == LINK_UP && health.max_in_flight == 0);
	assert_false(health_is_counting_probes(&health));
	inputs.is_loaded = false;
	advance(TICK, inputs);
	while (health_is_counting_probes(&health)) {
		inputs.probes += 10;
		inputs.fast_probes += has_queue ? 0 : 10;
		advance(TICK, inputs);
		if (lost_every != 0 && inputs.probes % lost_every == 0) {
			struct health_inputs lost = inputs;

			lost.unacknowledged = true;
			for (; lost.silence < 200 * MILLISECOND;
			     lost.probe_time = lost.silence += TICK)
				advance(TICK, lost);
		}
	}
}

static void
only_a_link_that_loses_packets_without_load_is_held_down(void **state)
{
	static const struct {
		const char *why;
		uint64_t lost_every;
		bool has_queue, held;
	} rows[] = {
		{ "filled by this host", 0, false, false },
		{ "filled by other hosts", 20, true, false },
		{ "a bad cable", 20, false, true },
		{ "bit errors, which spare most small packets", 500, false, true },
	};

	for (size_t i = 0; i < COUNT(rows); i++) {
		bring_up(state);
		test_link(rows[i].lost_every, rows[i].has_queue);
		if (health_is_held_down(&health) != rows[i].held)
			fail_msg("%s", rows[i].why);
		assert_int_equal(health.max_in_flight, IN_FLIGHT_UNLIMITED);
	}
	assert_string_equal(health.reason.text,
			    "held out for 2 s: it loses about 5% of its packets");
}

static void
a_link_that_passes_is_tested_ever_more_rarely(void **state)
{
	static const int64_t pauses[] = { 10, 20, 40, 80, 160, 300, 300 };

	(void)state;
	for (size_t i = 0; i < COUNT(pauses); i++) {
		test_link(0, false);
		advance(pauses[i] * SECOND - TICK, healthy_peers);
		health_suspect_loss(&health, 0.05, now);
		advance(TICK, healthy_peers);
		assert_int_equal(health.max_in_flight, IN_FLIGHT_UNLIMITED);
	}
}

static void
a_loss_test_ends_if_the_link_is_needed(void **state)
{
	static const struct health_inputs loaded = { .others_up = true, .is_loaded = true };

	for (int alone = 0; alone <= 1; alone++) {
		bring_up(state);
		advance(TICK, loaded);
		health_suspect_loss(&health, 0.05, now);
		advance(119 * SECOND, loaded);
		assert_int_equal(health.max_in_flight, 0);
		advance(alone ? TICK : SECOND, alone ? (struct health_inputs){ 0 } : loaded);
		assert_int_equal(health.max_in_flight, IN_FLIGHT_UNLIMITED);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_state_after_silence_depends_on_tcp_and_the_other_links),
		cmocka_unit_test_setup(hold_down_begins_at_the_third_flap_and_doubles, bring_up),
		cmocka_unit_test_setup(shared_and_rare_failures_cause_no_hold_down, bring_up),
		cmocka_unit_test_setup(slow_start_follows_hold_down, bring_up),
		cmocka_unit_test_setup(the_last_link_is_never_held_down, bring_up),
		cmocka_unit_test_setup(a_link_with_late_probes_is_not_steady, bring_up),
		cmocka_unit_test(connections_survive_a_freeze_only_if_one_receives_data),
		cmocka_unit_test_setup(a_short_timeout_leaves_time_to_check_connections, bring_up),
		cmocka_unit_test(only_lasting_loss_on_one_link_is_suspicious),
		cmocka_unit_test_setup(a_probe_behind_acknowledged_data_is_not_late, bring_up),
		cmocka_unit_test(time_in_a_queue_is_no_flap),
		cmocka_unit_test(only_a_link_that_loses_packets_without_load_is_held_down),
		cmocka_unit_test_setup(a_link_that_passes_is_tested_ever_more_rarely, bring_up),
		cmocka_unit_test(a_loss_test_ends_if_the_link_is_needed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
