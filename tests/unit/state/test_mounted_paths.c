/* Tests the table of mounted paths and its JSON form. */
#include "tests/unit/nfs/check.h"

#include <stdio.h>

#include "proxy/state/mounted_paths.h"

/* Later releases must still be able to read this text. */
static const char golden[] = "[{\"path\": \"a/\\\\xff\", \"real_path\": \"b\", "
			     "\"handle\": \"6869\", \"by_lookup\": false}]";

static void
the_format_is_golden(void **state)
{
	struct mounted_paths *paths = mounted_paths_new();
	json_t *json = json_loads(golden, 0, NULL), *again;
	struct mounted_path found;

	(void)state;
	assert_true(mounted_paths_parse(paths, json));
	assert_false(mounted_paths_find(paths, "a", &found));
	assert_true(mounted_paths_find(paths, "a/\xff/below", &found));
	assert_string_equal(found.real_path, "b");
	mounted_paths_put(paths, &found);
	assert_false(mounted_paths_changed(paths));
	again = mounted_paths_format(paths);
	assert_true(json_equal(json, again));

	json_object_set_new(json_array_get(json, 0), "path", json_string("../above"));
	assert_false(mounted_paths_parse(paths, json));
	assert_false(mounted_paths_parse(paths, json_array_get(json, 0)));
	json_decref(json);
	json_decref(again);
	mounted_paths_free(paths);
}

static void
a_full_table_keeps_what_no_lookup_finds(void **state)
{
	struct mounted_paths *paths = mounted_paths_new();
	struct mounted_path mounted = { .path = "nested" };

	(void)state;
	mounted_paths_put(paths, &mounted);
	mounted.by_lookup = true;
	for (unsigned i = 0; i < MOUNTED_PATHS_MAX; i++) {
		snprintf(mounted.path, sizeof(mounted.path), "%u", i);
		mounted_paths_put(paths, &mounted);
	}
	assert_false(mounted_paths_find(paths, "0", &mounted));
	assert_true(mounted_paths_find(paths, "1", &mounted));
	mounted_paths_remove_by_lookup(paths);
	assert_false(mounted_paths_find(paths, "1", &mounted));
	assert_true(mounted_paths_find(paths, "nested", &mounted));
	mounted_paths_free(paths);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_format_is_golden),
		cmocka_unit_test(a_full_table_keeps_what_no_lookup_finds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
