/* Tests the hedge budget, and the delays after which a call is late. */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/router/hedge.h"

#define MB 1000000

static unsigned
spend_all(struct hedge_budget *budget)
{
	unsigned hedges = 0;

	for (; hedge_has_credit(budget); hedges++)
		hedge_charge(budget, MB);
	return hedges;
}

static void
hedges_are_one_in_twenty_plus_one(void **state)
{
	struct hedge_budget budget = { 0 };
	unsigned hedges = 0;

	(void)state;
	for (int i = 0; i < 1000; i++) {
		hedge_add_credit(&budget, MB);
		hedges += spend_all(&budget);
	}
	assert_int_equal(hedges, 51);
}

static void
saved_credit_is_capped(void **state)
{
	struct hedge_budget budget = { 0 };

	(void)state;
	for (int i = 0; i < 100000; i++)
		hedge_add_credit(&budget, MB);
	assert_int_equal(spend_all(&budget), 17);
}

static void
a_call_is_late_at_four_times_its_expected_time(void **state)
{
	static const struct {
		struct link_candidate link;
		int64_t delay;
	} rows[] = {
		{ { .rate = 0 }, 250 * MILLISECOND },
		{ { .rate = 0, .outstanding = 3 << 20 }, SECOND },
		{ { .rate = 1e9 }, 250 * MILLISECOND },
		{ { .rate = 1e9, .measured_at = SECOND }, 50 * MILLISECOND },
		{ { .rate = 8e6 }, 500 * MILLISECOND },
		{ { .rate = 8e6, .outstanding = 3 * MB }, 2 * SECOND },
		{ { .rate = 1e-9 }, 60 * MINUTE },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		assert_int_equal(hedge_delay(&rows[i].link, MB), rows[i].delay);
}

static void
the_idle_delay_ignores_the_queue(void **state)
{
	struct link_candidate link = { .outstanding = 100 * MB, .rate = 8 * MB };

	(void)state;
	assert_int_equal(hedge_idle_delay(&link, MB), 250 * MILLISECOND);
	assert_int_equal(hedge_idle_delay(&link, 1), 50 * MILLISECOND);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hedges_are_one_in_twenty_plus_one),
		cmocka_unit_test(saved_credit_is_capped),
		cmocka_unit_test(the_idle_delay_ignores_the_queue),
		cmocka_unit_test(a_call_is_late_at_four_times_its_expected_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
