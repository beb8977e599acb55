/* Tests the classification of calls and the measurement of a link's rate. */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/link/meter.h"

static void
calls_fall_into_io_classes(void **state)
{
	static const struct {
		unsigned proc;
		union proc_args args;
		struct call_cost cost;
	} rows[] = {
		{ NFS3_GETATTR, { .read.count = 0 }, { IO_CLASS_SMALL, 512 } },
		{ NFS3_READ, { .read.count = 16384 }, { IO_CLASS_SMALL, 16896 } },
		{ NFS3_READ, { .read.count = 16385 }, { IO_CLASS_READ, 16897 } },
		{ NFS3_WRITE, { .write.count = 65536 }, { IO_CLASS_WRITE, 66048 } },
		{ NFS3_READDIR, { .readdir.count = 65536 }, { IO_CLASS_SMALL, 16896 } },
		{ NFS3_COMMIT, { .commit.count = 65536 }, { IO_CLASS_COMMIT, 512 } },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct call_cost cost = meter_call_cost(
			&(struct call){ .proc = &procs[rows[i].proc], .args = rows[i].args });

		assert_int_equal(cost.io_class, rows[i].cost.io_class);
		assert_int_equal(cost.bytes, rows[i].cost.bytes);
	}
}

static void
only_a_call_on_an_idle_link_gives_its_latency(void **state)
{
	struct call_cost cost = { IO_CLASS_READ, 1000 };
	struct meter meter = { 0 };

	(void)state;
	for (int64_t start = MINUTE; start < 2 * MINUTE; start += SECOND) {
		meter_begin(&meter, cost, start);
		meter_begin(&meter, cost, start + MILLISECOND);
		meter_end(&meter, cost, start, start + 10 * MILLISECOND);
		meter_end(&meter, cost, start + MILLISECOND, start + 500 * MILLISECOND);
	}
	assert_float_equal(meter.idle_latency, 0.01, 0.0001);
}

static void
bulk_counts_busy_time_and_small_calls_their_own(void **state)
{
	static const struct {
		enum io_class io_class;
		int64_t first_end;
	} rows[] = { { IO_CLASS_READ, 500 * MILLISECOND }, { IO_CLASS_SMALL, SECOND } };
	static const unsigned rates[] = { [IO_CLASS_READ] = 2000, [IO_CLASS_SMALL] = 1000 };

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct call_cost cost = { rows[i].io_class, 1000 };
		struct meter meter = { 0 };

		meter_begin(&meter, cost, MINUTE);
		meter_begin(&meter, cost, MINUTE);
		assert_int_equal(meter.outstanding, 2000);
		meter_end(&meter, cost, MINUTE, MINUTE + rows[i].first_end);
		meter_end(&meter, cost, MINUTE, MINUTE + SECOND);
		assert_int_equal(meter.outstanding, 0);
		assert_float_equal(meter_rate(&meter), rates[cost.io_class], 0.01);
	}
}

static void
old_samples_decay_and_cancelled_calls_do_not_count(void **state)
{
	struct call_cost cost = { IO_CLASS_READ, 1000 };
	struct meter meter = { 0 };

	(void)state;
	meter_begin(&meter, cost, SECOND);
	meter_cancel(&meter, cost, 2 * SECOND);
	assert_true(meter.outstanding == 0 && meter_rate(&meter) == 0);
	meter_begin(&meter, cost, 2 * SECOND);
	meter_end(&meter, cost, 2 * SECOND, 3 * SECOND);
	meter_begin(&meter, cost, 3400 * MILLISECOND);
	meter_end(&meter, cost, 3400 * MILLISECOND, 3500 * MILLISECOND);
	assert_float_equal(meter_rate(&meter), 2500, 0.01); /* (500 + 1000) / (0.5 + 0.1) */
}

static void
a_rate_is_steady_until_it_changes_threefold(void **state)
{
	static const struct {
		uint32_t bytes;
		bool changes;
	} calls[] = {
		{ 9000, true }, { 4000, false }, { 1000, true }, { 2000, false }, { 9000, true }
	};
	struct meter meter = { 0 };

	(void)state;
	for (size_t i = 0; i < COUNT(calls); i++) {
		struct call_cost cost = { IO_CLASS_WRITE, calls[i].bytes };
		int64_t start = (int64_t)(i + 1) * MINUTE;

		meter_begin(&meter, cost, start);
		meter_end(&meter, cost, start, start + SECOND);
		assert_int_equal(meter.steady_since > start, calls[i].changes);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_fall_into_io_classes),
		cmocka_unit_test(only_a_call_on_an_idle_link_gives_its_latency),
		cmocka_unit_test(bulk_counts_busy_time_and_small_calls_their_own),
		cmocka_unit_test(old_samples_decay_and_cancelled_calls_do_not_count),
		cmocka_unit_test(a_rate_is_steady_until_it_changes_threefold),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
