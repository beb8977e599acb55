/* When a node of the engine leaves use, and for how long. */

#include "proxy/base/clock.h"
#include "proxy/cluster/engine.h"
#include "proxy/cluster/nodes.h"
#include "tests/unit/nfs/check.h"

static struct engine engine = { .lock = PTHREAD_MUTEX_INITIALIZER, .roused = true };
static struct engine_node *node;

/* As if its time out of use were over. */
static void
readmit(void)
{
	node->held_until = 0;
	nodes_admit(&engine, node, &(union address){ .any.sa_family = AF_INET });
	assert_true(node->in_use);
}

static int
set_up(void **state)
{
	(void)state;
	node = nodes_find(&engine, &(struct config_endpoint){ "a", 1 }, false);
	readmit();
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	while (engine.node_count > 0)
		free(engine.nodes[--engine.node_count]);
	return 0;
}

static void
a_node_that_keeps_failing_stays_out_for_longer(void **state)
{
	static const int64_t milliseconds[] = { 250, 500, 1000, 2000, 4000, 8000, 16000, 16000 };

	(void)state;
	for (size_t i = 0; i < COUNT(milliseconds); i++) {
		readmit();
		nodes_blame(&engine, node, node->era, TROUBLE_SLOW, "late");
		assert_int_equal(node->penalty, milliseconds[i] * MILLISECOND);
	}
	nodes_admit(&engine, node, &node->address);
	assert_false(node->in_use);

	readmit();
	node->admitted_at -= MINUTE;
	nodes_blame(&engine, node, node->era, TROUBLE_SLOW, "late");
	assert_int_equal(node->penalty, 250 * MILLISECOND);
}

static void
one_failure_counts_once_however_many_connections_meet_it(void **state)
{
	unsigned era = node->era;

	(void)state;
	nodes_blame(&engine, node, era, TROUBLE_SLOW, "first");
	nodes_blame(&engine, node, era, TROUBLE_DOWN, "second");
	assert_string_equal(nodes_state(&engine, node).reason.text, "first");
	readmit();
	nodes_blame(&engine, node, era, TROUBLE_DOWN, "third");
	assert_true(node->in_use);
}

static void
a_vacant_place_goes_to_another_server_with_a_clean_record(void **state)
{
	(void)state;
	assert_ptr_equal(nodes_find(&engine, &(struct config_endpoint){ "A", 1 }, false), node);
	nodes_blame(&engine, node, node->era, TROUBLE_SLOW, "late");
	nodes_vacate(&engine, node);
	assert_ptr_equal(nodes_find(&engine, &(struct config_endpoint){ "b", 1 }, false), node);
	assert_int_equal(nodes_state(&engine, node).trouble, TROUBLE_UNTRIED);
	assert_int_equal(node->held_until, 0);
}

static void
fullness_counts_what_was_sent_since_the_node_last_said(void **state)
{
	(void)state;
	engine.owners[slot_of("key")] = node;
	assert_true(engine_fullness(&engine, "key") == 1);
	node->limit = 1000;
	node->used = 250;
	nodes_count_written(&engine, node, 250);
	assert_true(engine_fullness(&engine, "key") == 0.5);
	assert_true(engine_fullness(&engine, "a key with no node") == 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_node_that_keeps_failing_stays_out_for_longer),
		TEST(one_failure_counts_once_however_many_connections_meet_it),
		TEST(a_vacant_place_goes_to_another_server_with_a_clean_record),
		TEST(fullness_counts_what_was_sent_since_the_node_last_said),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
