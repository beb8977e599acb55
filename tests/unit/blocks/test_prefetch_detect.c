/*
 * These tests check when a prefetch of a directory starts, waits and stops. They use a fake clock.
 */
#include "tests/unit/nfs/check.h"

#include "proxy/blocks/prefetch_detect.h"
#include "proxy/lib/clock.h"

#define SIZE UINT64_C(1000)

static int64_t now;

int64_t
clock_now(void)
{
	return now;
}

/* Reads up to 20 files. Returns the number of the one that starts a prefetch, or 0 if none does. */
static unsigned
read_files(struct prefetch_detector *detector, uint64_t dir_key, bool missed, int64_t pause,
	   struct prefetch_dir **dir)
{
	for (unsigned file = 1; file <= 20; file++) {
		now += pause;
		if ((*dir = prefetch_detect_note_read(detector, dir_key, SIZE, missed, now)) !=
		    NULL)
			return file;
	}
	return 0;
}

static void
eight_misses_start_a_prefetch(void **state)
{
	static const struct {
		bool missed;
		int64_t pause;
		unsigned starter;
	} rows[] = {
		{ true, 1, 8 }, { false, 1, 0 }, { true, MINUTE, 8 }, { true, MINUTE + 1, 0 }
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct prefetch_detector *detector = prefetch_detect_new();
		struct prefetch_dir *dir;

		assert_int_equal(read_files(detector, 5, rows[i].missed, rows[i].pause, &dir),
				 rows[i].starter);
		prefetch_detect_free(detector);
	}
}

static void
a_prefetch_is_limited_by_credit_and_ends_when_readers_stop(void **state)
{
	struct prefetch_detector *detector = prefetch_detect_new();
	struct prefetch_dir *dir;

	(void)state;
	assert_int_equal(read_files(detector, 5, true, 1, &dir), 8);
	assert_int_equal(prefetch_detect_take_credit(dir, 64 * SIZE + 1, now), PREFETCH_WAIT);
	assert_int_equal(prefetch_detect_take_credit(dir, 64 * SIZE, now), PREFETCH_CONTINUE);
	assert_int_equal(prefetch_detect_take_credit(dir, 1, now), PREFETCH_WAIT);
	now += 4 * SECOND;
	assert_null(prefetch_detect_note_read(detector, 5, SIZE, false, now));
	assert_int_equal(prefetch_detect_take_credit(dir, 8 * SIZE, now + 5 * SECOND),
			 PREFETCH_CONTINUE);
	assert_int_equal(prefetch_detect_take_credit(dir, 0, now + 5 * SECOND + 1), PREFETCH_STOP);
	prefetch_detect_free(detector);
}

static void
one_prefetch_per_directory_with_a_pause_between(void **state)
{
	struct prefetch_detector *detector = prefetch_detect_new();
	struct prefetch_dir *dir, *other;

	(void)state;
	assert_int_equal(read_files(detector, 5, true, 1, &dir), 8);
	assert_int_equal(read_files(detector, 5, true, 1, &other), 0);
	/* This key collides with 5. */
	assert_int_equal(read_files(detector, 5 + (1 << 30), true, 1, &other), 0);
	assert_int_equal(read_files(detector, 6, true, 1, &other), 8);
	prefetch_detect_end(dir);
	assert_int_equal(read_files(detector, 5, true, SECOND / 10, &dir), 10);
	prefetch_detect_free(detector);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(eight_misses_start_a_prefetch),
		cmocka_unit_test(a_prefetch_is_limited_by_credit_and_ends_when_readers_stop),
		cmocka_unit_test(one_prefetch_per_directory_with_a_pause_between),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
