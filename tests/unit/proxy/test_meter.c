#include "tests/unit/nfs/check.h"

#include "proxy/base/clock.h"
#include "proxy/link/meter.h"

static void
calls_fall_into_lanes(void **state)
{
	static const struct {
		unsigned proc;
		union proc_args args;
		struct load load;
	} rows[] = {
		{ NFS3_GETATTR, { .read.count = 0 }, { LANE_SMALL, 512 } },
		{ NFS3_READ, { .read.count = 16384 }, { LANE_SMALL, 16896 } },
		{ NFS3_READ, { .read.count = 16385 }, { LANE_READ, 16897 } },
		{ NFS3_WRITE, { .write.count = 65536 }, { LANE_WRITE, 66048 } },
		{ NFS3_READDIR, { .readdir.count = 65536 }, { LANE_SMALL, 16896 } },
		{ NFS3_COMMIT, { .commit.count = 65536 }, { LANE_COMMIT, 512 } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct load load = load_of(
			&(struct call){ .proc = &procs[rows[i].proc], .args = rows[i].args });

		assert_int_equal(load.lane, rows[i].load.lane);
		assert_int_equal(load.bytes, rows[i].load.bytes);
	}
}

static void
bulk_counts_busy_time_and_small_calls_their_own(void **state)
{
	static const struct {
		enum lane lane;
		int64_t first_end;
	} rows[] = { { LANE_READ, 500 * MILLISECOND }, { LANE_SMALL, SECOND } };
	static const unsigned rates[] = { [LANE_READ] = 2000, [LANE_SMALL] = 1000 };

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct load load = { rows[i].lane, 1000 };
		struct meter meter = { 0 };

		meter_begin(&meter, load, MINUTE);
		meter_begin(&meter, load, MINUTE);
		assert_int_equal(meter.outstanding, 2000);
		meter_end(&meter, load, MINUTE, MINUTE + rows[i].first_end);
		meter_end(&meter, load, MINUTE, MINUTE + SECOND);
		assert_int_equal(meter.outstanding, 0);
		assert_float_equal(meter_rate(&meter), rates[load.lane], 0.01);
	}
}

static void
old_samples_fade_and_cancelled_calls_are_none(void **state)
{
	struct load load = { LANE_READ, 1000 };
	struct meter meter = { 0 };

	(void)state;
	meter_begin(&meter, load, SECOND);
	meter_cancel(&meter, load, 2 * SECOND);
	assert_true(meter.outstanding == 0 && meter_rate(&meter) == 0);
	meter_begin(&meter, load, 2 * SECOND);
	meter_end(&meter, load, 2 * SECOND, 3 * SECOND);
	meter_begin(&meter, load, 3400 * MILLISECOND);
	meter_end(&meter, load, 3400 * MILLISECOND, 3500 * MILLISECOND);
	assert_float_equal(meter_rate(&meter), 2500, 0.01); /* (500 + 1000) / (0.5 + 0.1) */
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_fall_into_lanes),
		cmocka_unit_test(bulk_counts_busy_time_and_small_calls_their_own),
		cmocka_unit_test(old_samples_fade_and_cancelled_calls_are_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
