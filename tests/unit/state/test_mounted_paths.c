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
	mounted_paths_put(paths, &found, true);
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
	mounted_paths_put(paths, &mounted, true);
	mounted.by_lookup = true;
	for (unsigned i = 0; i < MOUNTED_PATHS_MAX; i++) {
		snprintf(mounted.path, sizeof(mounted.path), "%u", i);
		mounted_paths_put(paths, &mounted, true);
	}
	assert_false(mounted_paths_find(paths, "0", &mounted));
	assert_true(mounted_paths_find(paths, "1", &mounted));
	mounted_paths_remove_by_lookup(paths);
	assert_false(mounted_paths_find(paths, "1", &mounted));
	assert_true(mounted_paths_find(paths, "nested", &mounted));
	mounted_paths_free(paths);
}

static void
put(struct mounted_paths *paths, const char *path, bool is_export, bool for_client)
{
	struct mounted_path mounted = { .handle.size = NFS3_FHSIZE, .is_export = is_export };

	snprintf(mounted.path, sizeof(mounted.path), "%s", path);
	snprintf(mounted.real_path, sizeof(mounted.real_path), "%s", path);
	snprintf(mounted.handle.data, NFS3_FHSIZE, "%s", path);
	mounted_paths_put(paths, &mounted, for_client);
}

static bool
has(struct mounted_paths *paths, const char *path)
{
	struct mounted_path found;

	return mounted_paths_find(paths, path, &found) && strcmp(found.path, path) == 0;
}

static bool
is_named_kept(void *context, const char *real_path)
{
	(void)context;
	return strcmp(real_path, "kept") == 0;
}

static const char *needed = "";

static bool
is_needed(void *context, const char *real_path)
{
	(void)context;
	return strcmp(real_path, needed) == 0;
}

/* The mount table has `mount`, or nothing if that is NULL. */
static void
expire(struct mounted_paths *paths, const char *mount, int64_t touched_before)
{
	mounted_paths_expire(paths,
			     &(struct mounted_paths_expiry){ &mount, mount != NULL, touched_before,
							     is_named_kept, is_needed, NULL });
}

static void
a_path_expires_only_once_the_mount_table_counts(void **state)
{
	struct mounted_paths *paths = mounted_paths_new();

	(void)state;
	put(paths, "unseen", true, true);
	put(paths, "busy", true, true);
	put(paths, "lazy", true, true);
	put(paths, "warmed", true, false);
	needed = "warmed";
	expire(paths, NULL, INT64_MAX);
	assert_true(has(paths, "warmed"));
	needed = "";
	expire(paths, "lazy", INT64_MAX);
	assert_true(has(paths, "lazy") && !has(paths, "warmed"));

	mounted_paths_release(paths, "busy");
	expire(paths, "busy/bound", INT64_MAX);
	assert_true(has(paths, "unseen") && has(paths, "busy") && !has(paths, "lazy"));

	mounted_paths_release(paths, "unseen");
	expire(paths, NULL, mounted_paths_touched_at(paths));
	assert_true(has(paths, "unseen") && !has(paths, "busy"));
	expire(paths, NULL, INT64_MAX);
	assert_int_equal(mounted_paths_touched_at(paths), 0);
	mounted_paths_free(paths);
}

static void
an_export_is_in_use_while_a_directory_in_it_is(void **state)
{
	struct mounted_paths *paths = mounted_paths_new(), *loaded = mounted_paths_new();
	json_t *json;

	(void)state;
	put(paths, "a", true, false);
	put(paths, "a/sub", false, true);
	put(paths, "kept", true, false);
	assert_int_equal(mounted_paths_exports_in_use(paths), 2);
	expire(paths, NULL, INT64_MAX);
	assert_true(has(paths, "a") && has(paths, "kept"));

	json = mounted_paths_format(paths);
	assert_true(mounted_paths_parse(loaded, json));
	assert_int_equal(mounted_paths_exports_in_use(loaded), 1);
	mounted_paths_release(loaded, NULL);
	expire(loaded, NULL, INT64_MAX);
	assert_true(!has(loaded, "a") && !has(loaded, "a/sub") && has(loaded, "kept"));
	assert_int_equal(mounted_paths_exports_in_use(loaded), 0);
	json_decref(json);
	mounted_paths_free(loaded);
	mounted_paths_free(paths);
}

static void
a_full_table_drops_an_unused_path_first(void **state)
{
	struct mounted_paths *paths = mounted_paths_new();
	char path[16];

	(void)state;
	put(paths, "oldest", true, true);
	put(paths, "kept", true, false);
	expire(paths, NULL, INT64_MAX);
	for (unsigned i = 1; i < MOUNTED_PATHS_MAX; i++) {
		snprintf(path, sizeof(path), "%u", i);
		put(paths, path, true, true);
	}
	assert_true(has(paths, "oldest") && !has(paths, "kept"));
	put(paths, "newest", true, true);
	assert_true(!has(paths, "oldest") && has(paths, "1"));
	assert_int_equal(mounted_paths_exports_in_use(paths), MOUNTED_PATHS_MAX);
	mounted_paths_free(paths);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_format_is_golden),
		cmocka_unit_test(a_full_table_keeps_what_no_lookup_finds),
		cmocka_unit_test(a_path_expires_only_once_the_mount_table_counts),
		cmocka_unit_test(an_export_is_in_use_while_a_directory_in_it_is),
		cmocka_unit_test(a_full_table_drops_an_unused_path_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
