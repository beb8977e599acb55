#include "tests/unit/nfs/check.h"

#include "proxy/base/clock.h"
#include "proxy/link/health.h"

#define TIMEOUT (2 * SECOND)
#define TICK (10 * MILLISECOND)

static const struct health_signs calm = { .others_up = true, .others_steady = true };

static struct health health;
static int64_t now;

static void
pass(int64_t span, struct health_signs signs)
{
	for (int64_t end = now + span; now < end;)
		health_tick(&health, &signs, now += TICK);
}

static int
come_up(void **state)
{
	(void)state;
	now = SECOND;
	health = (struct health){ 0 };
	health_init(&health, TIMEOUT, now);
	health_verified(&health, now);
	return 0;
}

static void
fail_and_return(void)
{
	health_failed(&health, "cut", now);
	health_verified(&health, now);
}

static void
silence_is_judged_by_tcp_and_the_other_links(void **state)
{
	static const struct {
		const char *why;
		int64_t silence_ms, witnessed_ms;
		bool unacknowledged;
		enum link_state state;
		enum link_use use;
		unsigned epoch;
	} rows[] = {
		{ "a delayed ACK", 49, 5000, true, LINK_UP, USE_FREELY, 0 },
		{ "no ACK", 50, 0, true, LINK_SUSPECT, USE_LAST_RESORT, 0 },
		{ "a little late", 499, 5000, false, LINK_UP, USE_FREELY, 0 },
		{ "late alone", 500, 5000, false, LINK_SUSPECT, USE_LAST_RESORT, 0 },
		{ "all late", 1999, 0, false, LINK_UP, USE_FREELY, 0 },
		{ "cut", 2000, 0, true, LINK_DOWN, USE_NONE, 1 },
		{ "a hung node", 2000, 5000, false, LINK_DOWN, USE_NONE, 1 },
		{ "a slow NAS", 2000, 0, false, LINK_DOWN, USE_LAST_RESORT, 0 },
		{ "a lucky witness", 2000, 500, false, LINK_DOWN, USE_LAST_RESORT, 0 },
	};

	for (size_t i = 0; i < COUNT(rows); i++) {
		come_up(state);
		pass(TIMEOUT, (struct health_signs){ 0 });
		pass(rows[i].witnessed_ms * MILLISECOND, calm);
		pass(TICK, (struct health_signs){ .silence = rows[i].silence_ms * MILLISECOND,
						  .unacknowledged = rows[i].unacknowledged,
						  .others_steady = rows[i].witnessed_ms > 0 });
		if (health.state != rows[i].state || health.use != rows[i].use ||
		    health.epoch != rows[i].epoch)
			fail_msg("%s", rows[i].why);
	}
}

static void
holds_begin_at_the_third_strike_and_double(void **state)
{
	static const int64_t holds[] = { 0, 0, 2, 4, 8, 16, 32, 64, 128, 256, 256 };

	(void)state;
	for (size_t i = 0; i < COUNT(holds); i++) {
		pass(TICK, calm);
		fail_and_return();
		if (holds[i] > 0) {
			pass(holds[i] * SECOND - TICK, calm);
			assert_int_equal(health.use, USE_LAST_RESORT);
			pass(TICK, calm);
		}
		assert_int_equal(health.use, USE_FREELY);
	}
}

static void
shared_and_rare_failures_lead_to_no_hold(void **state)
{
	(void)state;
	for (int i = 0; i < 10; i++) {
		if (i < 5)
			pass(TICK, (struct health_signs){ .others_up = true });
		else
			pass(30 * SECOND, calm);
		fail_and_return();
		assert_int_equal(health.state, LINK_UP);
	}
}

static void
a_held_link_is_eased_back_in(void **state)
{
	(void)state;
	pass(TICK, calm);
	health_faulty(&health, "lossy", now);
	assert_string_equal(health.reason.text, "held out for 2 s: lossy");
	pass(2 * SECOND, calm);
	for (uint32_t allowance = 1; allowance <= 128; allowance *= 2) {
		assert_int_equal(health.allowance, allowance);
		pass(400 * MILLISECOND, calm);
	}
	assert_int_equal(health.allowance, ALLOWANCE_FULL);
}

static void
the_last_link_is_never_held_out(void **state)
{
	(void)state;
	pass(TICK, calm);
	health_faulty(&health, "lossy", now);
	pass(TICK, (struct health_signs){ 0 });
	assert_int_equal(health.use, USE_FREELY);
	health_faulty(&health, "lossy", now);
	assert_int_equal(health.use, USE_FREELY);
}

static void
a_link_with_late_probes_is_no_witness(void **state)
{
	(void)state;
	pass(TIMEOUT, (struct health_signs){ .probe_time = TIMEOUT / 4 });
	assert_true(health_steady(&health, now));
	pass(TICK, (struct health_signs){ .probe_time = TIMEOUT / 2 });
	assert_false(health_steady(&health, now));
}

static void
connections_outlive_a_freeze_only_if_one_shows_life(void **state)
{
	for (unsigned dead = 0; dead < 2; dead++) {
		struct health_signs signs = { .probe_time = SECOND };

		come_up(state);
		pass(TICK, (struct health_signs){ .silence = TIMEOUT });
		health_verified(&health, now);
		pass(signs.probe_time, signs);
		assert_int_equal(health.epoch, 0);
		signs.data_heard_at = dead ? 0 : now;
		pass(TICK, signs);
		assert_int_equal(health_is_under_review(&health), dead);
		pass(TIMEOUT / 2, signs);
		assert_int_equal(health.epoch, dead);
	}
}

/* The workers look at their connections every 100 ms. */
static void
a_short_timeout_leaves_time_to_show_life(void **state)
{
	(void)state;
	health.timeout = 50 * MILLISECOND;
	health_unanswered(&health, "frozen", now);
	health_verified(&health, now);
	pass(200 * MILLISECOND, (struct health_signs){ 0 });
	assert_true(health_is_under_review(&health));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(silence_is_judged_by_tcp_and_the_other_links),
		cmocka_unit_test_setup(holds_begin_at_the_third_strike_and_double, come_up),
		cmocka_unit_test_setup(shared_and_rare_failures_lead_to_no_hold, come_up),
		cmocka_unit_test_setup(a_held_link_is_eased_back_in, come_up),
		cmocka_unit_test_setup(the_last_link_is_never_held_out, come_up),
		cmocka_unit_test_setup(a_link_with_late_probes_is_no_witness, come_up),
		cmocka_unit_test(connections_outlive_a_freeze_only_if_one_shows_life),
		cmocka_unit_test_setup(a_short_timeout_leaves_time_to_show_life, come_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
