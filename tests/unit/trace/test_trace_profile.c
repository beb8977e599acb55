/* Tests how a profile counts dropped calls, and the table that ranks its users and directories. */
#include "tests/unit/nfs/check.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"
#include "proxy/trace/topk.h"
#include "proxy/trace/trace_profile.h"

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

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dropped_calls_count_by_procedure_and_for_no_user),
		cmocka_unit_test(a_late_busy_key_reaches_the_top_of_a_full_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
