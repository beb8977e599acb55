/* Tests the order and the bounds of the queue in which ACL calls wait. */
#include "tests/unit/nfs/check.h"

#include "proxy/front/admit_queue.h"

static void
calls_go_in_order_of_arrival_once_they_are_due(void **state)
{
	struct waiting_call calls[] = {
		{ .retry_at = 30 }, { .retry_at = 0 }, { .retry_at = 10 },
		{ .retry_at = 20 }, { .retry_at = 0 },
	};
	static const struct {
		int64_t now;
		size_t call;
	} turns[] = { { 5, 1 }, { 25, 4 }, { 25, 2 }, { 25, 3 } };
	struct admit_queue queue;

	(void)state;
	admit_queue_init(&queue);
	for (size_t i = 0; i < COUNT(calls); i++)
		admit_queue_add(&queue, &calls[i]);
	for (size_t i = 0; i < COUNT(turns); i++) {
		assert_ptr_equal(admit_queue_first(&queue, turns[i].now), &calls[turns[i].call]);
		assert_true(admit_queue_has_ready(&queue));
		admit_queue_remove_first(&queue);
	}
	assert_null(admit_queue_first(&queue, 29));
	assert_false(admit_queue_has_ready(&queue));
	assert_ptr_equal(admit_queue_first(&queue, 30), &calls[0]);
}

static void
the_queue_is_bounded_and_takes_no_retransmission(void **state)
{
	struct waiting_call ready = { .xid = 1, .bytes = ADMIT_QUEUE_BYTES - 2 };
	struct waiting_call delayed = { .xid = 2, .bytes = 1, .retry_at = 10 };
	struct waiting_call large = { .xid = 3, .bytes = 2 };
	struct admit_queue queue;

	(void)state;
	admit_queue_init(&queue);
	admit_queue_add(&queue, &ready);
	admit_queue_add(&queue, &delayed);
	for (uint32_t xid = 1; xid <= 2; xid++) {
		struct waiting_call call = { .xid = xid, .bytes = 1 };

		assert_false(admit_queue_accepts(&queue, &call));
		call.conn_serial++;
		assert_true(admit_queue_accepts(&queue, &call));
	}
	assert_false(admit_queue_accepts(&queue, &large));
	admit_queue_remove_first(&queue);
	assert_true(admit_queue_accepts(&queue, &large));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_go_in_order_of_arrival_once_they_are_due),
		cmocka_unit_test(the_queue_is_bounded_and_takes_no_retransmission),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
