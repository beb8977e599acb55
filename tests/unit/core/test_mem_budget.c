/* Tests how `buffers` is divided among exports and workers. */
#include "tests/unit/nfs/check.h"

#include "proxy/core/mem_budget.h"
#include "proxy/lib/clock.h"

static void
shares_leave_room_for_each_other(void **state)
{
	static const struct {
		size_t share, bytes;
		int64_t now;
		enum mem_admission admission;
	} rows[] = {
		{ 0, 599, SECOND, ADMIT_NOW },
		{ 0, 1, SECOND, ADMIT_NOW }, /* two thirds of the limit */
		{ 0, 1, 2 * SECOND - 1, ADMIT_LATER },
		{ 0, 1, 2 * SECOND, ADMIT_REFUSED },
		{ 1, 100, 2 * SECOND, ADMIT_NOW },
		{ 1, 101, 2 * SECOND, ADMIT_LATER },
		{ 1, 100, 2 * SECOND, ADMIT_NOW },
		{ 2, 500, 2 * SECOND, ADMIT_NOW }, /* a first call, even beyond the limit */
		{ 2, 1, 2 * SECOND, ADMIT_LATER },
	};
	struct mem_budget budget;
	struct mem_share shares[] = { { &budget, 0, 0, 0 },
				      { &budget, 1, 0, 0 },
				      { &budget, 2, 0, 0 } };

	(void)state;
	mem_budget_init(&budget, 900);
	for (size_t i = 0; i < COUNT(rows); i++)
		assert_int_equal(mem_budget_admit((struct mem_charge){ &shares[rows[i].share],
								       rows[i].bytes },
						  rows[i].now),
				 rows[i].admission);
	mem_budget_uncharge((struct mem_charge){ &shares[0], 1 }, MINUTE);
	mem_budget_uncharge((struct mem_charge){ 0 }, MINUTE);
	assert_int_equal(budget.used, 1299);
	assert_int_equal(mem_budget_admit((struct mem_charge){ &shares[0], 1 }, MINUTE),
			 ADMIT_LATER);
}

static void
a_stalled_export_leaves_a_quarter_free(void **state)
{
	struct mem_budget budget;

	(void)state;
	mem_budget_init(&budget, 1000);
	for (int worker = 0; worker < 8; worker++) {
		struct mem_share share = { .budget = &budget };

		while (mem_budget_admit((struct mem_charge){ &share, 1 }, SECOND) == ADMIT_NOW)
			continue;
	}
	assert_int_equal(budget.used, 750 + 6); /* each late worker gets its first call */
}

static void
a_refused_large_recv_costs_nothing(void **state)
{
	struct mem_budget budget;

	(void)state;
	mem_budget_init(&budget, 256 << 20);
	for (int i = 0; i < 25; i++)
		assert_int_equal(mem_budget_begin_large_recv(&budget), i < 20);
	mem_budget_end_large_recv(&budget);
	assert_true(mem_budget_begin_large_recv(&budget));
	assert_false(mem_budget_begin_large_recv(&budget));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shares_leave_room_for_each_other),
		cmocka_unit_test(a_stalled_export_leaves_a_quarter_free),
		cmocka_unit_test(a_refused_large_recv_costs_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
