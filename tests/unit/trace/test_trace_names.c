/* Tests eviction and renaming in the cache of names. */
#include "tests/unit/nfs/check.h"

#include <stdio.h>

#include "proxy/trace/trace_names.h"

static void
a_directory_in_use_is_not_evicted_by_new_names(void **state)
{
	struct trace_names *names = trace_names_new();
	uint64_t last = UINT64_C(2) * TRACE_NAMES_MAX;
	char name[32];

	(void)state;
	trace_names_add(names, 7, 1, 99, "dir");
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
		cmocka_unit_test(a_directory_in_use_is_not_evicted_by_new_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
