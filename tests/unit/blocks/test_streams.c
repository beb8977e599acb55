#include "tests/unit/nfs/check.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proxy/blocks/streams.h"
#include "tests/unit/blocks/dice.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define PAGE 4096
#define MOST (32 * MIB)
#define FILE_SIZE (1024 * MIB)

/* One file, and a cache that keeps all that is fetched of it. */
static struct {
	struct streams *streams;
	moment now;
	uint64_t asked, fetched, misses;
	bool cached[FILE_SIZE / PAGE];
} rig;

static void
open_rig(void)
{
	memset(&rig, 0, sizeof(rig));
	rig.streams = streams_new();
}

/* Returns whether any of it was missing. */
static bool
fetch(uint64_t from, uint64_t to)
{
	uint64_t before = rig.fetched;

	assert_true(to <= FILE_SIZE);
	for (uint64_t page = from / PAGE; from < to && page * PAGE < to; page++) {
		rig.fetched += rig.cached[page] ? 0 : PAGE;
		rig.cached[page] = true;
	}
	return rig.fetched > before;
}

static void
read_at(uint64_t offset, uint64_t size)
{
	bool missed = fetch(offset, offset + size);
	struct lookahead ahead =
		streams_note(rig.streams, (struct range){ 7, 1, offset, (uint32_t)size }, FILE_SIZE,
			     missed, MOST, rig.now);

	rig.asked += size;
	rig.misses += missed;
	fetch(ahead.from, ahead.to);
}

static uint64_t
lead_from(uint64_t offset)
{
	uint64_t end = offset;

	while (end < FILE_SIZE && rig.cached[end / PAGE])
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
	uint64_t dice = 0;

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		uint32_t places = (rows[i].within - rows[i].in_a_row * rows[i].size) / PAGE;

		open_rig();
		for (unsigned turn = 0; turn < rows[i].times; turn++, rig.now++) {
			uint64_t offset = (uint64_t)(1 + roll(&dice, places)) * PAGE;

			for (unsigned part = 0; part < rows[i].in_a_row; part++)
				read_at(offset + part * rows[i].size, rows[i].size);
		}
		streams_free(rig.streams);
		if (100 * rig.fetched > rows[i].percent * rig.asked)
			fail_msg("%s: %" PRIu64 " for %" PRIu64, rows[i].why, rig.fetched,
				 rig.asked);
	}
}

static void
sequential_readers_ramp_up(void **state)
{
	static const struct {
		const char *why;
		uint64_t start, size;
		unsigned readers;
		unsigned disorder; /* each run of so many comes backwards */
		uint32_t pause;    /* between reads */
		uint64_t misses;   /* of each, at most */
		uint64_t lead;     /* at the end, to within a block */
	} rows[] = {
		{ "from the start", 0, 128 * KIB, 1, 1, 1, 2, MOST },
		{ "in whole blocks", 0, MIB, 1, 1, 1, 2, MOST },
		{ "from the middle", 100 * MIB + PAGE, 128 * KIB, 1, 1, 1, 2, MOST },
		{ "out of order", 0, 128 * KIB, 1, 8, 1, 16, MOST },
		{ "out of order, from the middle", 100 * MIB, MIB, 1, 4, 1, 8, MOST },
		{ "eight in one file", 0, 128 * KIB, 8, 1, 1, 2, MOST },
		{ "eight, out of order", 0, 256 * KIB, 8, 4, 1, 8, MOST },
		{ "at 2 MiB/s", 0, 128 * KIB, 1, 1, 62, 2, 4 * MIB },
	};
	const uint64_t length = 64 * MIB, apart = 2 * length;

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		open_rig();
		for (uint64_t turn = 0; turn < length / rows[i].size; turn++) {
			uint64_t offset = (turn ^ (rows[i].disorder - 1)) * rows[i].size;

			for (unsigned reader = 0; reader < rows[i].readers; reader++)
				read_at(rows[i].start + reader * apart + offset, rows[i].size);
			rig.now += rows[i].pause;
		}
		streams_free(rig.streams);
		if (rig.misses > rows[i].misses * rows[i].readers)
			fail_msg("%s: %" PRIu64 " misses", rows[i].why, rig.misses);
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
		struct streams *streams = streams_new();
		struct range read = { 7, 1, rows[i].offset, (uint32_t)rows[i].size };
		struct lookahead ahead =
			streams_note(streams, read, rows[i].file_size, true, MOST, 0);

		streams_free(streams);
		assert_int_equal(ahead.to, rows[i].to);
		assert_int_equal(ahead.from_start, rows[i].offset == 0);
	}
}

static void
random_reads_do_not_push_a_stream_out(void **state)
{
	uint64_t dice = 0, offset = 0;

	(void)state;
	open_rig();
	for (; offset < 32 * MIB; offset += MIB) {
		read_at(offset, MIB);
		for (int i = 0; offset > 0 && i < 50; i++, rig.now++)
			read_at(FILE_SIZE / 2 + (uint64_t)roll(&dice, 100000) * PAGE, PAGE);
	}
	streams_free(rig.streams);
	assert_int_equal(lead_from(offset), MOST);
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
