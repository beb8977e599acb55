/* Tests that the estimate of the NAS's time never runs ahead, and is close given evidence. */

#include "metacache/nas_clock.h"
#include "metacache/policy.h"
#include "tests/unit/nfs/check.h"

#define SECONDS(count) ((int64_t)(count)*META_SECOND)
#define HOUR SECONDS(3600)
#define FSID 7

static struct nas_clock *nas;

/* Our clock and the NAS's have unrelated origins. */
static int64_t now, nas_time;

static int
set_up(void **state)
{
	(void)state;
	nas = nas_clock_new();
	now = SECONDS(5);
	nas_time = SECONDS(1700000000) + 123;
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	nas_clock_free(nas);
	return 0;
}

static void
advance(int64_t time)
{
	now += time;
	nas_time += time;
}

static nfstime3
to_nfstime(int64_t time)
{
	return (nfstime3){ (u_int)(time / META_SECOND), (u_int)(time % META_SECOND) };
}

static fattr3
file_of(uint64_t fileid, int64_t ctime)
{
	return (fattr3){ .fsid = FSID,
			 .fileid = fileid,
			 .atime = to_nfstime(ctime),
			 .mtime = to_nfstime(ctime),
			 .ctime = to_nfstime(ctime) };
}

static void
sample(uint64_t first, uint64_t count, int64_t ctime)
{
	for (uint64_t fileid = first; fileid < first + count; fileid++) {
		fattr3 file = file_of(fileid, ctime);

		nas_clock_sample(nas, &file, now);
	}
}

static void
change_one(uint64_t fileid, int64_t ctime)
{
	fattr3 file = file_of(fileid, ctime);

	nas_clock_note_change(nas, &file, now - 1000, now);
}

/* Changes two objects, because the change of a single object gives no lower bound. */
static void
change_at(int64_t ctime)
{
	change_one(1, ctime);
	change_one(2, ctime);
}

static int64_t
age_in(uint64_t fsid, int64_t ctime)
{
	fattr3 file = file_of(1, ctime);

	file.fsid = fsid;
	return nas_clock_age(nas, &file, now);
}

/* Returns the age in seconds, rounded to the nearest. */
static int64_t
age_of(int64_t ctime)
{
	return (age_in(FSID, ctime) + META_SECOND / 2) / META_SECOND;
}

static void
the_latest_ctimes_are_a_bound_that_grows(void **state)
{
	int64_t written = nas_time - HOUR;

	(void)state;
	assert_int_equal(age_of(written - HOUR), 0);
	sample(1, 3, written);
	sample(4, 100, written - HOUR);
	assert_int_equal(age_of(written - HOUR), 3600);
	assert_int_equal(age_of(written), 0);
	advance(SECONDS(5));
	assert_int_equal(age_of(written), 5);
	assert_int_equal(age_in(FSID + 1, written - HOUR), 0);
}

static void
the_bound_allows_for_a_slower_clock(void **state)
{
	(void)state;
	change_at(nas_time);
	now += 24 * HOUR;
	nas_time += 24 * HOUR - 24 * HOUR / 2000;
	assert_int_equal(age_of(nas_time), 0);
	assert_in_range(age_of(nas_time - HOUR), 3500, 3600);
}

static void
one_future_file_and_its_dir_are_ignored(void **state)
{
	(void)state;
	sample(10, 5, nas_time);
	for (int again = 0; again < 5; again++) {
		sample(1, 2, nas_time + HOUR + again);
		assert_int_equal(age_of(nas_time), 0);
	}
}

static void
one_object_that_changes_to_the_future_is_ignored(void **state)
{
	(void)state;
	change_at(nas_time);
	change_one(3, nas_time + HOUR);
	change_one(3, nas_time + HOUR + 1);
	assert_int_equal(age_of(nas_time), 0);
}

static void
a_change_overrides_any_number_of_future_ctimes(void **state)
{
	(void)state;
	sample(10, 100, nas_time + HOUR);
	change_at(nas_time);
	assert_int_equal(age_of(nas_time), 0);
	advance(SECONDS(60));
	sample(10, 100, nas_time + HOUR);
	assert_int_equal(age_of(nas_time), 0);
	assert_int_equal(age_of(nas_time - SECONDS(60)), 60);
}

static void
steps_of_the_clock_are_followed(void **state)
{
	(void)state;
	change_at(nas_time);
	nas_time += HOUR;
	change_at(nas_time);
	assert_int_equal(age_of(nas_time - SECONDS(5)), 5);
	assert_int_equal(nas_clock_now(nas, now), nas_time);
	nas_time -= 2 * HOUR;
	change_at(nas_time);
	assert_int_equal(age_of(nas_time), 0);
	assert_int_equal(nas_clock_now(nas, now), nas_time);
	assert_int_equal(nas_clock_margin(nas, to_nfstime(nas_time), now), SECONDS(1));
	advance(HOUR);
	change_at(nas_time);
	assert_int_equal(age_of(nas_time - SECONDS(5)), 5);
}

static void
the_slowest_node_clock_sets_the_age(void **state)
{
	int64_t slow = nas_time - SECONDS(10);

	(void)state;
	nas_clock_note_time_delta(nas, (nfstime3){ 1, 0 });
	change_at(nas_time);
	change_at(slow);
	change_at(nas_time);
	assert_int_equal(age_of(slow), 0);
	assert_int_equal(age_of(slow - SECONDS(5)), 5);
	assert_in_range(nas_clock_margin(nas, (nfstime3){ 1, 0 }, now), SECONDS(11), SECONDS(12));
}

static void
the_margin_follows_the_length_of_a_tick(void **state)
{
	const nfstime3 fine = { 1, 5 }, coarse = { 1, 0 };

	(void)state;
	sample(1, 1, nas_time);
	assert_false(nas_clock_needs_time_delta(nas));
	assert_int_equal(nas_clock_margin(nas, fine, now), SECONDS(1));
	sample(2, 1, SECONDS(1));
	assert_true(nas_clock_needs_time_delta(nas));
	assert_true(nas_clock_margin(nas, coarse, now) > SECONDS(60));
	nas_clock_note_time_delta(nas, (nfstime3){ 0, 0 });
	assert_false(nas_clock_needs_time_delta(nas));
	assert_int_equal(nas_clock_margin(nas, coarse, now), SECONDS(2));
	nas_clock_note_time_delta(nas, (nfstime3){ 1, 0 });
	assert_int_equal(nas_clock_margin(nas, fine, now), SECONDS(1));
	nas_clock_note_time_delta(nas, (nfstime3){ 5, 0 });
	assert_int_equal(nas_clock_margin(nas, coarse, now), SECONDS(6));
	assert_int_equal(nas_clock_margin(nas, fine, now), SECONDS(6));
}

static void
an_atime_counts_only_where_ticks_are_short(void **state)
{
	int64_t written = nas_time - HOUR;
	fattr3 file = file_of(1, written - written % META_SECOND);

	(void)state;
	file.atime = to_nfstime(nas_time);
	nas_clock_observe(nas, &file, NAS_CLOCK_ACCESSED, 0, now);
	assert_int_equal(nas_clock_age(nas, &file, now), 0);
	file.ctime = to_nfstime(written);
	assert_int_equal(nas_clock_age(nas, &file, now), HOUR);
	assert_int_equal(age_of(written), 0);
	nas_clock_observe(nas, &file, NAS_CLOCK_ACCESSED, 0, now);
	assert_int_equal(age_of(written), 3600);
}

static void
ctimes_count_when_atimes_come_from_a_faster_clock(void **state)
{
	(void)state;
	change_one(1, nas_time);
	for (uint64_t fileid = 2; fileid < 5; fileid++) {
		fattr3 file = file_of(fileid, nas_time);

		file.atime = to_nfstime(nas_time + HOUR);
		nas_clock_sample(nas, &file, now);
	}
	advance(SECONDS(5));
	assert_int_equal(age_of(nas_time - SECONDS(5)), 5);
}

static void
times_that_a_program_has_set_do_not_count(void **state)
{
	(void)state;
	for (uint64_t fileid = 1; fileid < 10; fileid++) {
		fattr3 file = file_of(fileid, nas_time);

		file.atime = file.mtime = to_nfstime(nas_time + HOUR);
		nas_clock_sample(nas, &file, now);
	}
	assert_int_equal(age_of(nas_time), 0);
}

static void
a_full_table_of_file_systems_evicts_the_oldest(void **state)
{
	(void)state;
	change_at(nas_time);
	for (uint64_t fsid = 100; fsid < 1100; fsid++) {
		fattr3 file = file_of(1, nas_time + HOUR);

		file.fsid = fsid;
		advance(1);
		nas_clock_note_change(nas, &file, now, now);
		file.fileid++;
		nas_clock_note_change(nas, &file, now, now);
		assert_int_equal(age_in(fsid, nas_time), HOUR - 1);
		assert_int_equal(age_of(nas_time - SECONDS(5)), 5);
	}
}

int
main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(the_latest_ctimes_are_a_bound_that_grows),
		TEST(the_bound_allows_for_a_slower_clock),
		TEST(one_future_file_and_its_dir_are_ignored),
		TEST(one_object_that_changes_to_the_future_is_ignored),
		TEST(a_change_overrides_any_number_of_future_ctimes),
		TEST(steps_of_the_clock_are_followed),
		TEST(the_slowest_node_clock_sets_the_age),
		TEST(the_margin_follows_the_length_of_a_tick),
		TEST(an_atime_counts_only_where_ticks_are_short),
		TEST(ctimes_count_when_atimes_come_from_a_faster_clock),
		TEST(times_that_a_program_has_set_do_not_count),
		TEST(a_full_table_of_file_systems_evicts_the_oldest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
