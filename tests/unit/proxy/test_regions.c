#include "tests/unit/nfs/check.h"

#include "proxy/base/clock.h"
#include "proxy/view/regions.h"

#define NEAR (200 * MICROSECOND)
#define FAR (NEAR + 2 * MILLISECOND)
#define NODES 4

static const struct node_list nodes = { { 1, 2, 3, 4 }, NODES };
static struct regions *regions;
static int64_t now;

static int
set_up(void **state)
{
	(void)state;
	regions = regions_new(1024);
	now = 1000 * SECOND;
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	regions_free(regions);
	return 0;
}

static struct locus
at(const char *path)
{
	return (struct locus){ path_digest_of_path(path), 0 };
}

/* The nodes that are charged nothing, a bit each. */
static unsigned
favoured(const char *path)
{
	struct advice_on_nodes advice;
	unsigned set = 0;

	regions_advise(regions, at(path), &nodes, false, now, &advice);
	assert_int_equal(advice.trial, 0);
	for (uint32_t node = 1; node <= NODES; node++)
		if (!advice.steers || advice.delays[region_place(node)] == 0)
			set |= 1U << node;
	return set;
}

#define ONLY(node) (1U << (node))
#define ALL (ONLY(1) | ONLY(2) | ONLY(3) | ONLY(4))

/* Makes calls as a router would, one a millisecond. Returns how many reached the owner. */
static unsigned
work(const char *path, uint32_t owner, unsigned calls)
{
	static unsigned turn;
	unsigned reached = 0;

	for (; calls > 0; calls--, now += MILLISECOND) {
		unsigned set = favoured(path);
		struct advice_on_nodes advice;
		uint32_t node;

		regions_advise(regions, at(path), &nodes, true, now, &advice);
		for (node = advice.trial; node == 0 || (advice.trial == 0 && !(set & ONLY(node)));)
			node = 1 + turn++ % NODES;
		regions_note(regions, at(path), node, node == owner ? NEAR : FAR, now);
		reached += node == owner;
	}
	return reached;
}

static void
time_all(const char *path, int64_t first, int64_t others)
{
	for (unsigned i = 0; i < 8 * NODES; i++)
		regions_note(regions, at(path), 1 + i % NODES, i % NODES == 0 ? first : others,
			     now);
}

static void
an_owner_is_learned_and_trials_stay_few(void **state)
{
	(void)state;
	assert_int_equal(favoured("/a"), ALL);
	work("/a", 3, 40);
	assert_int_equal(favoured("/a"), ONLY(3));
	assert_in_range(work("/a", 3, 3200), 3100, 3199);
	assert_int_equal(favoured("/b"), ALL);
}

static void
a_move_is_followed(void **state)
{
	(void)state;
	work("/a", 3, 1000);
	work("/a", 1, 30);
	assert_int_equal(favoured("/a"), ONLY(1));
}

static void
small_differences_are_noise(void **state)
{
	(void)state;
	time_all("/ratio", 10 * MILLISECOND, 14 * MILLISECOND);
	time_all("/span", 20 * MICROSECOND, 110 * MICROSECOND);
	time_all("/both", 100 * MICROSECOND, 200 * MICROSECOND);
	assert_int_equal(favoured("/ratio"), ALL);
	assert_int_equal(favoured("/span"), ALL);
	assert_int_equal(favoured("/both"), ONLY(1));
}

static void
a_few_slow_answers_change_nothing(void **state)
{
	(void)state;
	time_all("/a", NEAR, FAR);
	for (int i = 0; i < 3; i++)
		regions_note(regions, at("/a"), 1, SECOND, now);
	assert_int_equal(favoured("/a"), ONLY(1));
}

static void
a_new_folder_goes_by_its_ancestors(void **state)
{
	(void)state;
	work("/a/b/c", 2, 100);
	assert_int_equal(favoured("/a/b/new"), ONLY(2));
	assert_int_equal(favoured("/a/new/deep/er"), ONLY(2));
	assert_int_equal(favoured("/new"), ALL);
}

static void
a_busy_folder_does_not_lend_its_owner_to_its_parent(void **state)
{
	unsigned reached = 0;

	(void)state;
	for (int round = 0; round < 200; round++) {
		unsigned count = work("/a", 1, 1);

		reached += round >= 100 ? count : 0;
		work("/a/b", 2, 20);
	}
	assert_int_equal(favoured("/a/b"), ONLY(2));
	assert_int_equal(favoured("/a"), ONLY(1));
	assert_in_range(reached, 90, 100);
}

static void
a_folder_in_use_outlasts_a_crowd(void **state)
{
	struct region_report report;
	size_t cursor = 0;
	char path[32];

	(void)state;
	work("/a", 4, 100);
	for (int i = 0; i < 10000; i++) {
		snprintf(path, sizeof(path), "/crowd/%d/x", i);
		regions_note(regions, at(path), 1, NEAR, now);
	}
	assert_int_equal(favoured("/a"), ONLY(4));
	assert_true(regions_next(regions, &cursor, &nodes, now, &report));
	assert_false(regions_next(regions, &cursor, &nodes, now + 11 * MINUTE, &report));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_owner_is_learned_and_trials_stay_few),
		TEST(a_move_is_followed),
		TEST(small_differences_are_noise),
		TEST(a_few_slow_answers_change_nothing),
		TEST(a_new_folder_goes_by_its_ancestors),
		TEST(a_busy_folder_does_not_lend_its_owner_to_its_parent),
		TEST(a_folder_in_use_outlasts_a_crowd),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
