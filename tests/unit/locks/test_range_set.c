/* Compares range sets with a model that stores a mode for each byte, at both ends of a file. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "proxy/locks/range_set.h"

#define BYTES 24
#define RUNS 100
#define STEPS 100

struct range_model {
	uint64_t base; /* the file offset of modes[0] */
	enum lock_mode modes[BYTES];
	unsigned seed;
};

static struct lock_range
random_range(struct range_model *model)
{
	unsigned first = (unsigned)rand_r(&model->seed) % BYTES;
	unsigned last = first + (unsigned)rand_r(&model->seed) % (BYTES - first);

	return (struct lock_range){ model->base + first, model->base + last,
				    rand_r(&model->seed) % 2 == 0 ? RANGE_SHARED
								  : RANGE_EXCLUSIVE };
}

static void
apply_random_change(struct range_set *set, struct range_model *model)
{
	struct lock_range range = random_range(model);
	bool removes = rand_r(&model->seed) % 3 == 0;

	if (removes)
		range_set_remove(set, range);
	else
		range_set_add(set, range);
	for (uint64_t at = range.first; at <= range.last; at++)
		model->modes[at - model->base] = removes ? RANGE_UNLOCKED : range.mode;
}

/* Each run of bytes with one mode must be exactly one range, in order. */
static void
assert_matches_model(const struct range_set *set, const struct range_model *model)
{
	size_t count = 0;

	for (unsigned first = 0, end = 0; first < BYTES; first = end) {
		enum lock_mode mode = model->modes[first];

		while (end < BYTES && model->modes[end] == mode)
			end++;
		if (mode == RANGE_UNLOCKED)
			continue;
		assert_true(count < set->count);
		assert_true(lock_range_equal(
			set->ranges[count++],
			(struct lock_range){ model->base + first, model->base + end - 1, mode }));
	}
	assert_int_equal(set->count, count);
}

static void
assert_random_query(const struct range_set *set, struct range_model *model)
{
	struct lock_range range = random_range(model);
	bool overlaps = false, conflicts = false, covers = true;

	for (uint64_t at = range.first; at <= range.last; at++) {
		enum lock_mode mode = model->modes[at - model->base];

		overlaps |= mode != RANGE_UNLOCKED;
		conflicts |=
			mode == RANGE_EXCLUSIVE || (mode == RANGE_SHARED && range.mode != mode);
		covers &= mode == range.mode;
	}
	assert_int_equal(range_set_overlaps(set, range), overlaps);
	assert_int_equal(range_set_conflicts(set, range), conflicts);
	assert_int_equal(range_set_covers(set, range), covers);
}

static void
test_random_changes_match_the_model(void **state)
{
	(void)state;
	for (unsigned run = 0; run < RUNS; run++) {
		struct range_model model = { .base = run % 2 == 0 ? 0 : RANGE_END - (BYTES - 1),
					     .seed = run };
		struct range_set set = { 0 };

		for (unsigned step = 0; step < STEPS; step++) {
			apply_random_change(&set, &model);
			assert_matches_model(&set, &model);
			assert_random_query(&set, &model);
		}
		range_set_clear(&set);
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
	struct lock_range range;

	(void)state;
	for (size_t i = 0; i < sizeof(valid) / sizeof(valid[0]); i++) {
		assert_true(
			lock_range_init(&range, valid[i].offset, valid[i].length, RANGE_SHARED));
		assert_int_equal(range.last, valid[i].last);
		assert_int_equal(lock_range_length(range), valid[i].sent_length);
	}
	assert_false(lock_range_init(&range, RANGE_END, 2, RANGE_SHARED));
	assert_false(lock_range_init(&range, RANGE_END + 1, 0, RANGE_SHARED));
	assert_false(lock_range_init(&range, 2, UINT64_MAX, RANGE_SHARED));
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
