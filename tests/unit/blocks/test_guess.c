#include "tests/unit/nfs/check.h"

#include "proxy/base/clock.h"
#include "proxy/blocks/guess.h"

#define SIZE UINT64_C(1000)

static int64_t now;

int64_t
clock_now(void)
{
	return now;
}

/* Stops at the file that starts a guess, and returns its number; or 0. */
static unsigned
read_files(struct guesses *guesses, uint64_t directory, bool missed, int64_t pause,
	   struct guess **guess)
{
	for (unsigned file = 1; file <= 20; file++) {
		now += pause;
		if ((*guess = guesses_note(guesses, directory, SIZE, missed, now)) != NULL)
			return file;
	}
	return 0;
}

static void
eight_misses_start_one(void **state)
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
		struct guesses *guesses = guesses_new();
		struct guess *guess;

		assert_int_equal(read_files(guesses, 5, rows[i].missed, rows[i].pause, &guess),
				 rows[i].starter);
		guesses_free(guesses);
	}
}

static void
it_spends_what_readers_earn_until_they_stop(void **state)
{
	struct guesses *guesses = guesses_new();
	struct guess *guess;

	(void)state;
	assert_int_equal(read_files(guesses, 5, true, 1, &guess), 8);
	assert_int_equal(guess_spend(guess, 64 * SIZE + 1, now), GUESS_WAIT);
	assert_int_equal(guess_spend(guess, 64 * SIZE, now), GUESS_GO_ON);
	assert_int_equal(guess_spend(guess, 1, now), GUESS_WAIT);
	now += 4 * SECOND;
	assert_null(guesses_note(guesses, 5, SIZE, false, now));
	assert_int_equal(guess_spend(guess, 8 * SIZE, now + 5 * SECOND), GUESS_GO_ON);
	assert_int_equal(guess_spend(guess, 0, now + 5 * SECOND + 1), GUESS_WRONG);
	guesses_free(guesses);
}

static void
one_runs_at_a_time_and_rests_after(void **state)
{
	struct guesses *guesses = guesses_new();
	struct guess *guess, *other;

	(void)state;
	assert_int_equal(read_files(guesses, 5, true, 1, &guess), 8);
	assert_int_equal(read_files(guesses, 5, true, 1, &other), 0);
	assert_int_equal(read_files(guesses, 5 + (1 << 30), true, 1, &other), 0); /* its slot */
	assert_int_equal(read_files(guesses, 6, true, 1, &other), 8);
	guess_end(guess);
	assert_int_equal(read_files(guesses, 5, true, SECOND / 10, &guess), 10);
	guesses_free(guesses);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(eight_misses_start_one),
		cmocka_unit_test(it_spends_what_readers_earn_until_they_stop),
		cmocka_unit_test(one_runs_at_a_time_and_rests_after),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
