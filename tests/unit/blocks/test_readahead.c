/* These tests check how much is read ahead for sequential and for random readers. */
#include "tests/unit/nfs/check.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proxy/blocks/readahead.h"
#include "tests/unit/blocks/test_data.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define PAGE 4096
#define MAX_WINDOW (32 * MIB)
#define FILE_SIZE (1024 * MIB)

/* The fixture is one file, and a cache that keeps every page that is fetched of it. */
static struct {
	struct readahead_table *readahead;
	msec32_t now;
	uint64_t asked, fetched, misses;
	bool cached[FILE_SIZE / PAGE];
} fixture;

static void
reset_fixture(void)
{
	memset(&fixture, 0, sizeof(fixture));
	fixture.readahead = readahead_new();
}

/* Caches the bytes [from, to), and returns whether any of them were missing. */
static bool
fetch(uint64_t from, uint64_t to)
{
	uint64_t before = fixture.fetched;

	assert_true(to <= FILE_SIZE);
	for (uint64_t page = from / PAGE; from < to && page * PAGE < to; page++) {
		fixture.fetched += fixture.cached[page] ? 0 : PAGE;
		fixture.cached[page] = true;
	}
	return fixture.fetched > before;
}

static void
read_at(uint64_t offset, uint64_t size)
{
	bool missed = fetch(offset, offset + size);
	struct readahead_range ahead = readahead_note_read(
		fixture.readahead, (struct cache_range){ 7, 1, offset, (uint32_t)size }, FILE_SIZE,
		missed, MAX_WINDOW, fixture.now);

	fixture.asked += size;
	fixture.misses += missed;
	fetch(ahead.from, ahead.to);
}

/* Returns how many bytes are cached from `offset` on without a gap. */
static uint64_t
lead_from(uint64_t offset)
{
	uint64_t end = offset;

	while (end < FILE_SIZE && fixture.cached[end / PAGE])
		end += PAGE;
	return end - offset;
}

static void
scattered_reads_fetch_at_most_twice_what_they_ask(void **state)
{
	static const struct {
		const char *why;
		uint64_t size, within;
		unsigned in_a_row, times, percent;
	} rows[] = {
		{ "random pages", 4 * KIB, FILE_SIZE, 1, 5000, 105 },
		{ "random pages, close together", 4 * KIB, 4 * MIB, 1, 300, 200 },
		{ "random blocks", MIB, FILE_SIZE, 1, 200, 200 },
		{ "column chunks", 128 * KIB, FILE_SIZE, 2, 300, 200 },
		{ "large column chunks", MIB, FILE_SIZE, 2, 30, 200 },
	};
	uint64_t rng = 0;

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		uint32_t places = (rows[i].within - rows[i].in_a_row * rows[i].size) / PAGE;

		reset_fixture();
		for (unsigned turn = 0; turn < rows[i].times; turn++, fixture.now++) {
			uint64_t offset = (uint64_t)(1 + random_below(&rng, places)) * PAGE;

			for (unsigned part = 0; part < rows[i].in_a_row; part++)
				read_at(offset + part * rows[i].size, rows[i].size);
		}
		readahead_free(fixture.readahead);
		if (100 * fixture.fetched > rows[i].percent * fixture.asked)
			fail_msg("%s: %" PRIu64 " for %" PRIu64, rows[i].why, fixture.fetched,
				 fixture.asked);
	}
}

static void
sequential_readers_ramp_up(void **state)
{
	static const struct {
		const char *why;
		uint64_t start, size;
		unsigned readers;
		unsigned reorder; /* each run of this many READs arrives in reverse */
		uint32_t pause;   /* milliseconds between READs */
		uint64_t misses;  /* the most that each reader may have */
		uint64_t lead;    /* bytes read ahead at the end, to within a block */
	} rows[] = {
		{ "from the start", 0, 128 * KIB, 1, 1, 1, 2, MAX_WINDOW },
		{ "in whole blocks", 0, MIB, 1, 1, 1, 2, MAX_WINDOW },
		{ "from the middle", 100 * MIB + PAGE, 128 * KIB, 1, 1, 1, 2, MAX_WINDOW },
		{ "out of order", 0, 128 * KIB, 1, 8, 1, 16, MAX_WINDOW },
		{ "out of order, from the middle", 100 * MIB, MIB, 1, 4, 1, 8, MAX_WINDOW },
		{ "eight in one file", 0, 128 * KIB, 8, 1, 1, 2, MAX_WINDOW },
		{ "eight, out of order", 0, 256 * KIB, 8, 4, 1, 8, MAX_WINDOW },
		{ "at 2 MiB/s", 0, 128 * KIB, 1, 1, 62, 2, 4 * MIB },
	};
	const uint64_t length = 64 * MIB, apart = 2 * length;

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		reset_fixture();
		for (uint64_t turn = 0; turn < length / rows[i].size; turn++) {
			uint64_t offset = (turn ^ (rows[i].reorder - 1)) * rows[i].size;

			for (unsigned reader = 0; reader < rows[i].readers; reader++)
				read_at(rows[i].start + reader * apart + offset, rows[i].size);
			fixture.now += rows[i].pause;
		}
		readahead_free(fixture.readahead);
		if (fixture.misses > rows[i].misses * rows[i].readers)
			fail_msg("%s: %" PRIu64 " misses", rows[i].why, fixture.misses);
		for (unsigned reader = 0; reader < rows[i].readers; reader++) {
			uint64_t lead = lead_from(rows[i].start + reader * apart + length);

			if (lead + MIB < rows[i].lead || lead > rows[i].lead + MIB)
				fail_msg("%s: %" PRIu64 " ahead", rows[i].why, lead);
		}
	}
}

static void
a_large_first_read_fetches_a_small_file(void **state)
{
	static const struct {
		uint64_t offset, size, file_size, to;
	} rows[] = {
		{ 0, 32 * KIB, 256 * KIB, 256 * KIB }, { 0, 32 * KIB, 256 * KIB + 1, 0 },
		{ 0, 32 * KIB - 1, 64 * KIB, 0 },      { 0, 256 * KIB, MIB, MIB },
		{ 0, 256 * KIB, MIB + 1, 0 },          { PAGE, 32 * KIB, 64 * KIB, 0 },
		{ 0, 64 * KIB, 64 * KIB, 0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct readahead_table *table = readahead_new();
		struct cache_range read = { 7, 1, rows[i].offset, (uint32_t)rows[i].size };
		struct readahead_range ahead =
			readahead_note_read(table, read, rows[i].file_size, true, MAX_WINDOW, 0);

		readahead_free(table);
		assert_int_equal(ahead.to, rows[i].to);
		assert_int_equal(ahead.from_start, rows[i].offset == 0);
	}
}

static void
random_reads_do_not_push_a_stream_out(void **state)
{
	uint64_t rng = 0, offset = 0;

	(void)state;
	reset_fixture();
	for (; offset < 32 * MIB; offset += MIB) {
		read_at(offset, MIB);
		for (int i = 0; offset > 0 && i < 50; i++, fixture.now++)
			read_at(FILE_SIZE / 2 + (uint64_t)random_below(&rng, 100000) * PAGE, PAGE);
	}
	readahead_free(fixture.readahead);
	assert_int_equal(lead_from(offset), MAX_WINDOW);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scattered_reads_fetch_at_most_twice_what_they_ask),
		cmocka_unit_test(sequential_readers_ramp_up),
		cmocka_unit_test(a_large_first_read_fetches_a_small_file),
		cmocka_unit_test(random_reads_do_not_push_a_stream_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
