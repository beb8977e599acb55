/* Sets of ranges against a model that has a mode for each byte, at both ends of a file. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "proxy/locks/ranges.h"

#define BYTES 24
#define RUNS 100
#define STEPS 100

struct model {
	uint64_t base; /* the offset of its first byte */
	enum lock_mode modes[BYTES];
	unsigned seed;
};

static struct range
draw_range(struct model *model)
{
	unsigned first = (unsigned)rand_r(&model->seed) % BYTES;
	unsigned last = first + (unsigned)rand_r(&model->seed) % (BYTES - first);

	return (struct range){ model->base + first, model->base + last,
			       rand_r(&model->seed) % 2 == 0 ? MODE_SHARED : MODE_EXCLUSIVE };
}

static void
change(struct ranges *ranges, struct model *model)
{
	struct range range = draw_range(model);
	bool cuts = rand_r(&model->seed) % 3 == 0;

	if (cuts)
		ranges_cut(ranges, range);
	else
		ranges_put(ranges, range);
	for (uint64_t at = range.first; at <= range.last; at++)
		model->modes[at - model->base] = cuts ? MODE_NONE : range.mode;
}

/* Each run of bytes with one mode must be one range, and in order. */
static void
compare(const struct ranges *ranges, const struct model *model)
{
	size_t count = 0;

	for (unsigned first = 0, end = 0; first < BYTES; first = end) {
		enum lock_mode mode = model->modes[first];

		while (end < BYTES && model->modes[end] == mode)
			end++;
		if (mode == MODE_NONE)
			continue;
		assert_true(count < ranges->count);
		assert_true(range_equal(
			ranges->each[count++],
			(struct range){ model->base + first, model->base + end - 1, mode }));
	}
	assert_int_equal(ranges->count, count);
}

static void
question(const struct ranges *ranges, struct model *model)
{
	struct range range = draw_range(model);
	bool overlaps = false, conflicts = false, covers = true;

	for (uint64_t at = range.first; at <= range.last; at++) {
		enum lock_mode mode = model->modes[at - model->base];

		overlaps |= mode != MODE_NONE;
		conflicts |= mode == MODE_EXCLUSIVE || (mode == MODE_SHARED && range.mode != mode);
		covers &= mode == range.mode;
	}
	assert_int_equal(ranges_overlap(ranges, range), overlaps);
	assert_int_equal(ranges_conflict(ranges, range), conflicts);
	assert_int_equal(ranges_cover(ranges, range), covers);
}

static void
test_random_changes_match_the_model(void **state)
{
	(void)state;
	for (unsigned run = 0; run < RUNS; run++) {
		struct model model = { .base = run % 2 == 0 ? 0 : RANGE_END - (BYTES - 1),
				       .seed = run };
		struct ranges ranges = { 0 };

		for (unsigned step = 0; step < STEPS; step++) {
			change(&ranges, &model);
			compare(&ranges, &model);
			question(&ranges, &model);
		}
		ranges_clear(&ranges);
	}
}

static void
test_offsets_and_lengths_stay_within_a_file(void **state)
{
	static const struct {
		uint64_t offset, length, last, sent_length;
	} valid[] = {
		{ 0, 0, RANGE_END, 0 },
		{ 5, 1, 5, 1 },
		{ 0, RANGE_END, RANGE_END - 1, RANGE_END },
		{ 1, RANGE_END, RANGE_END, 0 },
		{ RANGE_END, 1, RANGE_END, 0 },
	};
	struct range range;

	(void)state;
	for (size_t i = 0; i < sizeof(valid) / sizeof(valid[0]); i++) {
		assert_true(range_set(&range, valid[i].offset, valid[i].length, MODE_SHARED));
		assert_int_equal(range.last, valid[i].last);
		assert_int_equal(range_length(range), valid[i].sent_length);
	}
	assert_false(range_set(&range, RANGE_END, 2, MODE_SHARED));
	assert_false(range_set(&range, RANGE_END + 1, 0, MODE_SHARED));
	assert_false(range_set(&range, 2, UINT64_MAX, MODE_SHARED));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_changes_match_the_model),
		cmocka_unit_test(test_offsets_and_lengths_stay_within_a_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
