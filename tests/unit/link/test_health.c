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
only_lasting_loss_on_one_link_is_a_fault(void **state)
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
		cmocka_unit_test(only_lasting_loss_on_one_link_is_a_fault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
