/* These tests check what is fetched of a file that is read in runs, and how much is wasted. */
#include "tests/unit/nfs/check.h"

#include <sys/param.h>

#include "proxy/blocks/runs.h"
#include "tests/unit/blocks/test_data.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define READ_SIZE (128 * KIB)
#define SLOTS 512 /* runs begin at multiples of SLOT_SIZE */
#define SLOT_SIZE (3 * MIB)
#define FILE_SIZE (SLOTS * SLOT_SIZE)
#define UNIT MIN_FILL_SIZE

/* The fixture is one file, and a cache that keeps all that is fetched of it. */
static struct {
	struct runs_table *table;
	uint64_t version, window;
	msec32_t now;
	uint64_t asked, fetched, prefetched, misses;
	bool cached[FILE_SIZE / UNIT];
	unsigned order[SLOTS];
} fixture;

static int
set_up(void **state)
{
	uint64_t rng = 0;

	(void)state;
	memset(&fixture, 0, sizeof(fixture));
	fixture.table = runs_new();
	fixture.window = 32 * MIB;
	for (unsigned i = 0; i < SLOTS; i++) {
		unsigned other = random_below(&rng, i + 1);

		fixture.order[i] = fixture.order[other];
		fixture.order[other] = i;
	}
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	runs_free(fixture.table);
	return 0;
}

/* Caches the bytes [from, to), and returns how many of them were missing. */
static uint64_t
fetch(uint64_t from, uint64_t to)
{
	uint64_t missing = 0;

	assert_true(to <= FILE_SIZE);
	for (uint64_t offset = from; offset < to; offset += UNIT) {
		missing += fixture.cached[offset / UNIT] ? 0 : UNIT;
		fixture.cached[offset / UNIT] = true;
	}
	fixture.fetched += missing;
	return missing;
}

static struct runs_advice
read_at(uint64_t offset)
{
	struct cache_range read = { 7, fixture.version, offset, READ_SIZE };
	struct runs_advice advice = runs_note_read(
		fixture.table, read, FILE_SIZE,
		(struct fetch_limits){ fixture.window, 0, BLOCK_SIZE }, fixture.now++);
	uint64_t before = fixture.fetched;
	bool missed = !fixture.cached[offset / UNIT];
	bool meets_data = advice.run_end != 0 && fixture.cached[advice.run_end / UNIT];

	fetch(advice.from, advice.to);
	fetch(offset, offset + READ_SIZE);
	fixture.prefetched += fetch(advice.rest_from, advice.rest_to);
	fixture.asked += READ_SIZE;
	fixture.misses += missed;
	runs_note_outcome(
		fixture.table, read,
		(struct runs_outcome){ fixture.fetched - before, meets_data, advice.rest_to });
	return advice;
}

/* Reads in the slots [first, end) of the shuffled order. Like Linux, it reads past each run. */
static void
read_runs(unsigned first, unsigned end, uint64_t length)
{
	for (unsigned i = first; i < end; i++) {
		uint64_t start = fixture.order[i] * SLOT_SIZE;

		for (uint64_t at = start; at < MIN(start + length + READ_SIZE, FILE_SIZE);
		     at += READ_SIZE)
			read_at(at);
	}
}

static void
a_share_of_each_run_misses_once_and_wastes_nothing(void **state)
{
	(void)state;
	read_runs(0, 2, SLOT_SIZE / 4);
	fixture.misses = 0;
	read_runs(2, SLOTS, SLOT_SIZE / 4);
	assert_int_equal(fixture.misses, SLOTS - 2);
	assert_int_equal(fixture.fetched, fixture.asked);
}

static void
runs_that_cover_the_file_get_its_rest_within_twice_what_they_read(void **state)
{
	(void)state;
	for (unsigned i = 0; i < SLOTS / 2; i++) {
		read_runs(i, i + 1, SLOT_SIZE);
		assert_in_range(fixture.fetched, 0, 2 * fixture.asked + SLOT_SIZE);
	}
	fixture.misses = 0;
	read_runs(SLOTS / 2, SLOTS, SLOT_SIZE);
	/* Nothing is prefetched beyond the outermost runs. */
	assert_in_range(fixture.misses, 0, 2);
}

static void
a_reader_that_skips_within_its_runs_gets_nothing_ahead(void **state)
{
	(void)state;
	for (unsigned i = 0; i < 100; i++)
		for (uint64_t at = 0; at < SLOT_SIZE / 2; at += 4 * READ_SIZE)
			read_at(fixture.order[i] * SLOT_SIZE + at);
	assert_int_equal(fixture.fetched, fixture.asked);
}

static void
runs_that_cover_a_part_of_the_file_get_nothing_outside_it(void **state)
{
	(void)state;
	for (unsigned i = 0; i < SLOTS; i++)
		if (fixture.order[i] >= SLOTS / 4 * 3)
			read_runs(i, i + 1, SLOT_SIZE);
	assert_true(fixture.prefetched > 0);
	assert_int_equal(fixture.fetched, FILE_SIZE / 4);
}

static void
random_reads_get_nothing_ahead(void **state)
{
	uint64_t rng = 0;

	(void)state;
	for (int i = 0; i < 2000; i++)
		read_at(random_below(&rng, FILE_SIZE / READ_SIZE) * READ_SIZE);
	assert_in_range(fixture.fetched, 0, fixture.asked);
	assert_false(runs_applies((struct cache_range){ 7, 0, 0, 4096 }, FILE_SIZE));
}

static void
a_reader_that_turns_random_soon_gets_nothing_ahead(void **state)
{
	(void)state;
	read_runs(0, 100, SLOT_SIZE);
	read_runs(100, 110, 0);
	assert_true(fixture.prefetched > 0);
	fixture.asked = fixture.fetched = 0;
	read_runs(110, SLOTS, 0);
	assert_in_range(fixture.fetched, 0, fixture.asked);
}

static void
a_long_run_moves_its_window_and_then_counts_as_sequential(void **state)
{
	uint64_t at = 100 * MIB;

	(void)state;
	fixture.window = MIB;
	for (uint64_t done = 0; done < 8 * MIB; done += READ_SIZE)
		assert_false(read_at(done).in_run ||
			     read_at(50 * MIB + done).to > 50 * MIB + done + READ_SIZE);
	for (; at < 108 * MIB; at += READ_SIZE) {
		struct runs_advice advice = read_at(at);

		assert_true(advice.in_run);
		assert_in_range(advice.to, at + READ_SIZE,
				MIN(at + READ_SIZE + 2 * MIB, 108 * MIB));
	}
	read_at(at);
	read_at(at + READ_SIZE);
	assert_false(read_at(at + 2 * READ_SIZE).in_run);
}

static void
another_version_and_an_idle_file_start_afresh(void **state)
{
	(void)state;
	read_runs(0, 5, MIB);
	fixture.version = 1;
	assert_false(read_at(fixture.order[5] * SLOT_SIZE).in_run);
	fixture.version = 0;
	assert_true(read_at(fixture.order[6] * SLOT_SIZE).in_run);
	fixture.now += MSEC32_MINUTE;
	assert_false(read_at(fixture.order[7] * SLOT_SIZE).in_run);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_share_of_each_run_misses_once_and_wastes_nothing),
		TEST(runs_that_cover_the_file_get_its_rest_within_twice_what_they_read),
		TEST(a_reader_that_skips_within_its_runs_gets_nothing_ahead),
		TEST(runs_that_cover_a_part_of_the_file_get_nothing_outside_it),
		TEST(random_reads_get_nothing_ahead),
		TEST(a_reader_that_turns_random_soon_gets_nothing_ahead),
		TEST(a_long_run_moves_its_window_and_then_counts_as_sequential),
		TEST(another_version_and_an_idle_file_start_afresh),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
