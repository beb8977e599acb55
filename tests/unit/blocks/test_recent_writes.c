/* These tests check when a written file is due to be read back, and how often. */
#include "tests/unit/nfs/check.h"

#include "proxy/blocks/recent_writes.h"

#define FILE_KEY 7

static enum recent_state
state_at(struct recent_writes *table, int64_t now)
{
	uint64_t size;

	return recent_writes_poll(table, FILE_KEY, true, now, &size);
}

static void
a_growing_file_waits_longer_each_time_and_is_fetched_three_times(void **state)
{
	static const int64_t waits[] = { 2 * SECOND, 6 * SECOND, 41 * SECOND };
	struct recent_writes *table = recent_writes_new();
	uint64_t size = 0;
	int64_t now = MINUTE;

	(void)state;
	for (size_t i = 0; i < COUNT(waits); i++, now += MINUTE) {
		assert_true(
			recent_writes_note(table, FILE_KEY, BLOCK_SIZE, size += BLOCK_SIZE, now));
		assert_false(recent_writes_note(table, FILE_KEY, 1, ++size, now));
		assert_int_equal(state_at(table, now + waits[i] / 2), WRITES_GOING_ON);
		assert_false(recent_writes_unwatch(table, FILE_KEY));
		assert_int_equal(state_at(table, now + waits[i]), WRITES_DUE);
		assert_int_equal(state_at(table, now + waits[i]), WRITES_FETCHED);
		assert_true(recent_writes_unwatch(table, FILE_KEY));
	}
	assert_false(recent_writes_note(table, FILE_KEY, BLOCK_SIZE, size + BLOCK_SIZE, now));
	recent_writes_reset(table, FILE_KEY);
	assert_true(recent_writes_note(table, FILE_KEY, BLOCK_SIZE, BLOCK_SIZE, now));
	assert_int_equal(state_at(table, now + waits[0]), WRITES_DUE);
	recent_writes_free(table);
}

static void
a_file_that_others_have_written_much_of_is_not_due(void **state)
{
	struct recent_writes *table = recent_writes_new();

	(void)state;
	assert_true(recent_writes_note(table, FILE_KEY, BLOCK_SIZE, BLOCK_SIZE, MINUTE));
	recent_writes_note(table, FILE_KEY, BLOCK_SIZE, 8 * (uint64_t)BLOCK_SIZE, MINUTE);
	assert_int_equal(state_at(table, 2 * MINUTE), WRITES_NOT_WORTH_FETCHING);
	assert_true(recent_writes_unwatch(table, FILE_KEY));
	recent_writes_free(table);
}

static void
a_full_table_keeps_the_files_that_are_watched(void **state)
{
	struct recent_writes *table = recent_writes_new();
	unsigned watched = 0;

	(void)state;
	for (uint64_t key = FILE_KEY; key < 5000; key++)
		watched += recent_writes_note(table, key, BLOCK_SIZE, BLOCK_SIZE, MINUTE);
	assert_int_equal(watched, 512);
	assert_int_equal(state_at(table, 2 * MINUTE), WRITES_DUE);
	recent_writes_free(table);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_growing_file_waits_longer_each_time_and_is_fetched_three_times),
		cmocka_unit_test(a_file_that_others_have_written_much_of_is_not_due),
		cmocka_unit_test(a_full_table_keeps_the_files_that_are_watched),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
