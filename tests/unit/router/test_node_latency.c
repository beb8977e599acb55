/* Tests how the owner of a subtree is learned from latencies. */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/router/node_latency.h"

#define NEAR (200 * MICROSECOND)
#define FAR (NEAR + 2 * MILLISECOND)
#define NODES 4

static const struct node_list nodes = { { 1, 2, 3, 4 }, NODES };
static struct node_latency *table;
static int64_t now;

static int
set_up(void **state)
{
	(void)state;
	table = node_latency_new(1024);
	now = 1000 * SECOND;
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	node_latency_free(table);
	return 0;
}

static struct subtree_id
subtree_at(const char *path)
{
	return (struct subtree_id){ path_digest_of_path(path), 0 };
}

/* Returns a bit for each node that gets no delay. */
static unsigned
preferred_nodes(const char *path)
{
	struct latency_estimate estimate;
	unsigned set = 0;

	node_latency_estimate(table, subtree_at(path), &nodes, false, now, &estimate);
	assert_int_equal(estimate.trial_node, 0);
	for (uint32_t node = 1; node <= NODES; node++)
		if (!estimate.has_slow_node || estimate.delays[node_latency_index(node)] == 0)
			set |= 1U << node;
	return set;
}

#define ONLY(node) (1U << (node))
#define ALL (ONLY(1) | ONLY(2) | ONLY(3) | ONLY(4))

/* Routes one call a millisecond, as the router would. Returns how many reached `owner`. */
static unsigned
run_calls(const char *path, uint32_t owner, unsigned calls)
{
	static unsigned rotation;
	unsigned reached = 0;

	for (; calls > 0; calls--, now += MILLISECOND) {
		unsigned set = preferred_nodes(path);
		struct latency_estimate estimate;
		uint32_t node;

		node_latency_estimate(table, subtree_at(path), &nodes, true, now, &estimate);
		for (node = estimate.trial_node;
		     node == 0 || (estimate.trial_node == 0 && !(set & ONLY(node)));)
			node = 1 + rotation++ % NODES;
		node_latency_record(table, subtree_at(path), node, node == owner ? NEAR : FAR, now);
		reached += node == owner;
	}
	return reached;
}

static void
sample_all_nodes(const char *path, int64_t first, int64_t others)
{
	for (unsigned i = 0; i < 8 * NODES; i++)
		node_latency_record(table, subtree_at(path), 1 + i % NODES,
				    i % NODES == 0 ? first : others, now);
}

static void
an_owner_is_learned_and_trials_stay_few(void **state)
{
	(void)state;
	assert_int_equal(preferred_nodes("/a"), ALL);
	run_calls("/a", 3, 40);
	assert_int_equal(preferred_nodes("/a"), ONLY(3));
	assert_in_range(run_calls("/a", 3, 3200), 3100, 3199);
	assert_int_equal(preferred_nodes("/b"), ALL);
}

static void
a_change_of_owner_is_learned(void **state)
{
	(void)state;
	run_calls("/a", 3, 1000);
	run_calls("/a", 1, 30);
	assert_int_equal(preferred_nodes("/a"), ONLY(1));
}

static void
small_differences_are_noise(void **state)
{
	(void)state;
	sample_all_nodes("/ratio", 10 * MILLISECOND, 14 * MILLISECOND);
	sample_all_nodes("/span", 20 * MICROSECOND, 110 * MICROSECOND);
	sample_all_nodes("/both", 100 * MICROSECOND, 200 * MICROSECOND);
	assert_int_equal(preferred_nodes("/ratio"), ALL);
	assert_int_equal(preferred_nodes("/span"), ALL);
	assert_int_equal(preferred_nodes("/both"), ONLY(1));
}

static void
a_few_slow_replies_change_nothing(void **state)
{
	(void)state;
	sample_all_nodes("/a", NEAR, FAR);
	for (int i = 0; i < 3; i++)
		node_latency_record(table, subtree_at("/a"), 1, SECOND, now);
	assert_int_equal(preferred_nodes("/a"), ONLY(1));
}

static void
a_new_directory_uses_the_times_of_its_ancestors(void **state)
{
	(void)state;
	run_calls("/a/b/c", 2, 100);
	assert_int_equal(preferred_nodes("/a/b/new"), ONLY(2));
	assert_int_equal(preferred_nodes("/a/new/deep/er"), ONLY(2));
	assert_int_equal(preferred_nodes("/new"), ALL);
}

static void
a_busy_directory_does_not_change_the_owner_of_its_parent(void **state)
{
	unsigned reached = 0;

	(void)state;
	for (int round = 0; round < 200; round++) {
		unsigned count = run_calls("/a", 1, 1);

		reached += round >= 100 ? count : 0;
		run_calls("/a/b", 2, 20);
	}
	assert_int_equal(preferred_nodes("/a/b"), ONLY(2));
	assert_int_equal(preferred_nodes("/a"), ONLY(1));
	assert_in_range(reached, 90, 100);
}

static void
a_directory_in_use_is_not_evicted_by_many_new_ones(void **state)
{
	struct latency_report report;
	size_t cursor = 0;
	char path[32];

	(void)state;
	run_calls("/a", 4, 100);
	for (int i = 0; i < 10000; i++) {
		snprintf(path, sizeof(path), "/crowd/%d/x", i);
		node_latency_record(table, subtree_at(path), 1, NEAR, now);
	}
	assert_int_equal(preferred_nodes("/a"), ONLY(4));
	assert_true(node_latency_next(table, &cursor, &nodes, now, &report));
	assert_false(node_latency_next(table, &cursor, &nodes, now + 11 * MINUTE, &report));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_owner_is_learned_and_trials_stay_few),
		TEST(a_change_of_owner_is_learned),
		TEST(small_differences_are_noise),
		TEST(a_few_slow_replies_change_nothing),
		TEST(a_new_directory_uses_the_times_of_its_ancestors),
		TEST(a_busy_directory_does_not_change_the_owner_of_its_parent),
		TEST(a_directory_in_use_is_not_evicted_by_many_new_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
