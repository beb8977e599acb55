/* Tests when a Redis node goes out of use, its hold-down, and the estimate of its memory use. */

#include "proxy/lib/clock.h"
#include "proxy/redis/redis.h"
#include "proxy/redis/redis_node.h"
#include "tests/unit/nfs/check.h"

static struct redis redis = { .lock = PTHREAD_MUTEX_INITIALIZER, .wakeup_pending = true };
static struct redis_node *node;

/* Brings the node back into use as if its hold-down had expired. */
static void
end_hold_down(void)
{
	node->info.health.hold_down_until = 0;
	redis_node_set_up(&redis, node, &(union address){ .any.sa_family = AF_INET });
	assert_true(node->in_use);
}

static int
set_up(void **state)
{
	(void)state;
	node = redis_node_get(&redis, &(struct config_endpoint){ "a", 1 }, false);
	end_hold_down();
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	while (redis.node_count > 0)
		free(redis.nodes[--redis.node_count]);
	return 0;
}

static void
hold_down_doubles_with_each_failure(void **state)
{
	static const int64_t milliseconds[] = { 250, 500, 1000, 2000, 4000, 8000, 16000, 16000 };

	(void)state;
	for (size_t i = 0; i < COUNT(milliseconds); i++) {
		end_hold_down();
		redis_node_report_failure(&redis, node, node->generation, KV_SLOW, "late");
		assert_int_equal(node->info.health.hold_down, milliseconds[i] * MILLISECOND);
	}
	redis_node_set_up(&redis, node, &node->info.address);
	assert_false(node->in_use);

	end_hold_down();
	node->info.health.up_at -= MINUTE;
	redis_node_report_failure(&redis, node, node->generation, KV_SLOW, "late");
	assert_int_equal(node->info.health.hold_down, 250 * MILLISECOND);
}

static void
a_failure_seen_by_many_connections_counts_once(void **state)
{
	unsigned generation = node->generation;

	(void)state;
	redis_node_report_failure(&redis, node, generation, KV_SLOW, "first");
	redis_node_report_failure(&redis, node, generation, KV_DOWN, "second");
	assert_string_equal(redis_node_info(&redis, node).health.errmsg.text, "first");
	end_hold_down();
	redis_node_report_failure(&redis, node, generation, KV_DOWN, "third");
	assert_true(node->in_use);
}

static void
a_released_node_is_reused_with_fresh_state(void **state)
{
	(void)state;
	assert_ptr_equal(redis_node_get(&redis, &(struct config_endpoint){ "A", 1 }, false), node);
	redis_node_report_failure(&redis, node, node->generation, KV_SLOW, "late");
	redis_node_release(&redis, node);
	assert_ptr_equal(redis_node_get(&redis, &(struct config_endpoint){ "b", 1 }, false), node);
	assert_int_equal(redis_node_info(&redis, node).health.state, KV_CONNECTING);
	assert_int_equal(node->info.health.hold_down_until, 0);
}

static void
fullness_includes_bytes_sent_since_the_last_info(void **state)
{
	(void)state;
	redis.slot_owners[redis_key_slot("key")] = node;
	assert_true(redis_fullness(&redis, "key") == 1);
	node->memory_limit = 1000;
	node->memory_used = 250;
	redis_node_count_sent(&redis, node, 250);
	assert_true(redis_fullness(&redis, "key") == 0.5);
	assert_true(redis_fullness(&redis, "a key with no node") == 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(hold_down_doubles_with_each_failure),
		TEST(a_failure_seen_by_many_connections_counts_once),
		TEST(a_released_node_is_reused_with_fresh_state),
		TEST(fullness_includes_bytes_sent_since_the_last_info),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
