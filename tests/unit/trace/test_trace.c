/* Tests the trace ring, and the bounded tables that profiles and path lookups use. */
#include "tests/unit/nfs/check.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "proxy/core/trace_ring.h"
#include "proxy/lib/memory.h"
#include "proxy/trace/topk.h"
#include "proxy/trace/trace_names.h"
#include "proxy/trace/trace_profile.h"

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

static void
dropped_calls_count_by_procedure_and_for_no_user(void **state)
{
	struct trace_profile *profile = trace_profile_new();
	json_int_t total, reads, hits;
	json_t *report;

	(void)state;
	trace_profile_add_dropped(profile, NFS3_READ, (struct trace_totals){ 5, 4, 50, 15, 3 });
	report = trace_profile_report(profile);
	assert_int_equal(json_unpack(report, "{s:{s:I}, s:[{s:I, s:I}!], s:[!]}", "total", "calls",
				     &total, "procedures", "calls", &reads, "hits", &hits, "users"),
			 0);
	assert_true(total == 5 && reads == 5 && hits == 4);
	json_decref(report);
	trace_profile_free(profile);
}

static void
a_late_busy_key_reaches_the_top_of_a_full_table(void **state)
{
	struct topk *topk = NEW(struct topk);
	struct trace_totals one = { .calls = 1 };
	uint64_t key = 1;

	(void)state;
	while (key < UINT64_C(4) * TOPK_ROWS)
		topk_add(topk, key++, (struct trace_totals){ .calls = 5 });
	for (unsigned round = 0; round < 200; round++) {
		topk_add(topk, 0, one);
		for (unsigned i = 0; i < 1000; i++)
			topk_add(topk, key++, one);
	}
	assert_true(topk->overflowed);
	assert_int_equal(topk_sort(topk), TOPK_ROWS);
	assert_int_equal(topk->rows[0].key, 0);
	assert_in_range(topk->rows[0].totals.calls, 190, 200);
	topk_clear(topk);
	free(topk);
}

static void
a_directory_in_use_is_not_evicted_by_new_names(void **state)
{
	struct trace_names *names = trace_names_new();
	uint64_t last = UINT64_C(2) * TRACE_NAMES_MAX;
	char name[32];

	(void)state;
	trace_names_add(names, 7, 1, 99, "folder");
	for (uint64_t key = 2; key <= last; key++) {
		snprintf(name, sizeof(name), "%lu", (unsigned long)key);
		trace_names_add(names, 7, key, 1, name);
		assert_non_null(trace_names_find(names, 7, 1));
	}
	assert_null(trace_names_find(names, 7, 2));
	assert_null(trace_names_find(names, 8, 1));
	assert_int_equal(trace_names_find_by_name(names, 7, 1, name)->key, last);
	trace_names_add(names, 7, last, 1, "renamed");
	assert_null(trace_names_find_by_name(names, 7, 1, name));
	trace_names_free(names);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_ring_keeps_totals_of_dropped_calls),
		cmocka_unit_test(each_call_of_another_thread_is_seen_in_order_or_counted),
		cmocka_unit_test(dropped_calls_count_by_procedure_and_for_no_user),
		cmocka_unit_test(a_late_busy_key_reaches_the_top_of_a_full_table),
		cmocka_unit_test(a_directory_in_use_is_not_evicted_by_new_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
