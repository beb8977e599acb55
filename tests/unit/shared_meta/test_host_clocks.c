#include "proxy/lib/clock.h"
#include "proxy/shared_meta/host_clocks.h"
#include "tests/unit/nfs/check.h"

#define WALL (1700000000 * SECOND)
#define META (WALL + HOUR) /* the wall clock has been stepped since the start */

static struct host_clocks clocks;
static struct import_times times;

static bool
convert(uint64_t run_id, int64_t wall, int64_t later)
{
	return host_clocks_convert(&clocks, run_id, run_id == 0, wall,
				   (struct clock_pair){ META + later, WALL + later }, &times);
}

static void
a_record_counts_as_older_by_the_skew(void **state)
{
	(void)state;
	assert_true(convert(1, WALL - MINUTE, 0));
	assert_int_equal(times.sent_at, META - MINUTE - IMPORT_CLOCK_SKEW);
	assert_int_equal(times.sent_by, META - MINUTE + IMPORT_CLOCK_SKEW);

	assert_true(convert(1, WALL + IMPORT_CLOCK_SKEW, 0));
	assert_int_equal(times.sent_at, META);
	assert_int_equal(times.sent_by, META);

	assert_true(convert(0, WALL - MINUTE, 0));
	assert_int_equal(times.sent_at, META - MINUTE);
}

static void
a_host_whose_clock_is_ahead_is_ignored_for_an_hour(void **state)
{
	(void)state;
	assert_false(convert(2, WALL + MINUTE, 0));
	assert_false(convert(2, WALL + MINUTE, 2 * MINUTE));
	assert_true(convert(3, WALL + MINUTE, 2 * MINUTE));
	assert_true(convert(2, WALL + HOUR, HOUR));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_record_counts_as_older_by_the_skew),
		cmocka_unit_test(a_host_whose_clock_is_ahead_is_ignored_for_an_hour),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
