/* Tests that the trace ring delivers or counts every call, also across threads. */
#include "tests/unit/nfs/check.h"

#include <pthread.h>

#include "proxy/core/trace_ring.h"

#define RACED_CALLS 200000

/* Submits a cache hit of 10 bytes that takes 3 ns, with `number` as its offset. */
static void
submit_read(struct trace_ring *ring, uint64_t number)
{
	static char handle[] = "file";
	struct request request = { .call.proc = &procs[NFS3_READ], .trace.source = SOURCE_MEMORY };

	request.call.args.read = (READ3args){ { { sizeof(handle), handle } }, number, 10 };
	reply_set_status(&request.reply, NFS3_OK);
	request.reply.results.read.READ3res_u.resok.count = 10;
	trace_ring_submit(ring, NULL, &request, 1, 4);
}

static void
a_full_ring_keeps_totals_of_dropped_calls(void **state)
{
	struct trace_ring *ring = trace_ring_new(NULL, NULL);
	struct trace_totals dropped;

	(void)state;
	submit_read(ring, 0);
	assert_null(trace_ring_peek(ring));
	trace_ring_configure(ring, true, TRACE_NO_THRESHOLD);
	for (uint64_t i = 0; i < TRACE_RING_SIZE + 5; i++)
		submit_read(ring, i);
	dropped = trace_ring_take_drops(ring, NFS3_READ);
	assert_memory_equal(&dropped, (&(struct trace_totals){ 5, 5, 50, 15, 3 }), sizeof(dropped));
	assert_int_equal(trace_ring_peek(ring)->offset, 0);

	submit_read(ring, 0);
	trace_ring_configure(ring, false, TRACE_NO_THRESHOLD);
	trace_ring_configure(ring, true, TRACE_NO_THRESHOLD);
	assert_null(trace_ring_peek(ring));
	assert_int_equal(trace_ring_take_drops(ring, NFS3_READ).calls, 0);
	trace_ring_free(ring);
}

static void *
submit_many(void *ring)
{
	for (uint64_t i = 1; i <= RACED_CALLS; i++)
		submit_read(ring, i);
	return NULL;
}

static void
each_call_of_another_thread_is_seen_in_order_or_counted(void **state)
{
	struct trace_ring *ring = trace_ring_new(NULL, NULL);
	uint64_t calls = 0, last = 0;
	const struct trace_event *event;
	pthread_t worker;

	(void)state;
	trace_ring_configure(ring, true, TRACE_NO_THRESHOLD);
	assert_int_equal(pthread_create(&worker, NULL, submit_many, ring), 0);
	while (calls < RACED_CALLS) {
		for (; (event = trace_ring_peek(ring)) != NULL; trace_ring_pop(ring), calls++) {
			assert_true(event->offset > last);
			last = event->offset;
		}
		calls += trace_ring_take_drops(ring, NFS3_READ).calls;
	}
	pthread_join(worker, NULL);
	assert_int_equal(calls + trace_ring_take_drops(ring, NFS3_READ).calls, RACED_CALLS);
	assert_null(trace_ring_peek(ring));
	trace_ring_free(ring);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_ring_keeps_totals_of_dropped_calls),
		cmocka_unit_test(each_call_of_another_thread_is_seen_in_order_or_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
