/* Tests the limit on the connections to a server that keeps closing them. */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/link/conn_limit.h"

#define START (100 * MINUTE)

/* Returns a limit that two closings have lowered to `survivors`, at START. */
static struct conn_limit
lowered_to(unsigned survivors)
{
	struct conn_limit limit = { 0 };

	conn_limit_record(&limit, 0, 20, START - SECOND);
	conn_limit_record(&limit, START - MILLISECOND, survivors, START);
	return limit;
}

static void
connections_that_broke_together_set_no_limit(void **state)
{
	struct conn_limit limit = { 0 };

	(void)state;
	for (unsigned i = 0; i < 10; i++)
		conn_limit_record(&limit, START - SECOND, 10 - i, START + i * SECOND);
	assert_int_equal(conn_limit_get(&limit, START + 10 * SECOND), CONNS_UNLIMITED);
}

static void
rare_closings_set_no_limit(void **state)
{
	struct conn_limit limit = { 0 };

	(void)state;
	for (int64_t now = START; now < 2 * START; now += 2 * MINUTE) {
		conn_limit_record(&limit, now - SECOND, 3, now);
		assert_int_equal(conn_limit_get(&limit, now), CONNS_UNLIMITED);
	}
}

static void
each_closing_lowers_the_limit_down_to_one(void **state)
{
	struct conn_limit limit = lowered_to(3);

	(void)state;
	assert_int_equal(conn_limit_get(&limit, START), 3);
	conn_limit_record(&limit, START, 8, START + SECOND);
	assert_int_equal(conn_limit_get(&limit, START + SECOND), 2);
	for (int i = 0; i < 2; i++) {
		conn_limit_record(&limit, START, 0, START + SECOND);
		assert_int_equal(conn_limit_get(&limit, START + SECOND), 1);
	}
}

static void
the_limit_rises_and_is_lifted(void **state)
{
	struct conn_limit limit = lowered_to(3);

	(void)state;
	assert_int_equal(conn_limit_get(&limit, START + 2 * MINUTE), 5);
	assert_int_equal(conn_limit_get(&limit, START + 10 * MINUTE), CONNS_UNLIMITED);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(connections_that_broke_together_set_no_limit),
		cmocka_unit_test(rare_closings_set_no_limit),
		cmocka_unit_test(each_closing_lowers_the_limit_down_to_one),
		cmocka_unit_test(the_limit_rises_and_is_lifted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
