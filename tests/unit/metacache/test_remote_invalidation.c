/* Tests the calls that apply another host's invalidations to the cache. */

#include "tests/unit/metacache/meta_fixture.h"

/* Caches /a/sub/file, /a/other, /b, and a file whose directory is unknown. */
static int
fill(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_lookup("/", "a", "/a");
	insert_lookup("/", "b", "/b");
	insert_lookup("/a", "sub", "/sub");
	insert_lookup("/a", "other", "other");
	insert_lookup("/a", "absent", NULL);
	insert_lookup("/sub", "file", "file");
	insert_getattr("disconnected");
	return 0;
}

static void
apply(void (*invalidate)(struct meta_export *, const nfs_fh3 *, int64_t), const char *handle)
{
	nfs_fh3 object = fh(handle);

	invalidate(fixture.export, &object, ++fixture.now);
}

static void
apply_rename(const char *handle, const char *dir)
{
	nfs_fh3 object = fh(handle), parent = fh(dir);

	metacache_note_rename(fixture.export, &object, handle_hash(&parent), ++fixture.now);
}

static void
invalidating_an_uncached_object_only_blocks_late_replies(void **state)
{
	int64_t before = fixture.now;

	(void)state;
	apply(metacache_revalidate, "one");
	apply(metacache_invalidate, "two");
	apply_rename("/three", "/b");
	assert_int_not_equal(cached_size("disconnected"), MISS);
	assert_int_not_equal(cached_lookup("/sub", "file"), MISS);

	fixture.sent_at = before;
	insert_getattr("one");
	insert_getattr("two");
	insert_getattr("/three");
	assert_true(cached_size("one") == MISS && cached_size("two") == MISS &&
		    cached_size("/three") == MISS);
}

static void
names_survive_revalidation_but_not_invalidation(void **state)
{
	(void)state;
	apply(metacache_revalidate, "/a");
	assert_int_equal(cached_lookup("/a", "absent"), MISS);
	assert_int_not_equal(cached_size("other"), MISS);
	insert_access("/a", ACCESS3_LOOKUP);
	assert_int_equal(cached_lookup("/a", "absent"), NFS3ERR_NOENT);

	apply(metacache_invalidate, "/a");
	insert_access("/a", ACCESS3_LOOKUP);
	assert_int_equal(cached_lookup("/a", "absent"), MISS);
}

static void
a_refresh_of_the_new_dir_covers_a_renamed_object(void **state)
{
	(void)state;
	apply_rename("/sub", "/b");
	apply_rename("other", "/b");
	assert_true(cached_size("file") == MISS && cached_size("other") == MISS);
	insert_getattr("file");
	insert_getattr("other");
	assert_true(cached_size("file") != MISS && cached_size("other") != MISS);
	apply(metacache_refresh, "/b");
	assert_true(cached_size("file") == MISS && cached_size("other") == MISS);
}

static void
a_rename_into_the_known_parent_keeps_the_dir_connected(void **state)
{
	(void)state;
	apply_rename("/sub", "/a");
	assert_int_equal(cached_size("file"), MISS);
	insert_getattr("file");
	apply(metacache_refresh, "/b");
	assert_int_not_equal(cached_size("file"), MISS);
}

static void
max_ttl_drops_nothing(void **state)
{
	(void)state;
	fixture.now += SECONDS(2);
	metacache_set_max_ttl(fixture.export, SECONDS(1));
	assert_int_equal(cached_size("file"), MISS);
	metacache_set_max_ttl(fixture.export, META_FOREVER);
	assert_int_not_equal(cached_size("file"), MISS);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			invalidating_an_uncached_object_only_blocks_late_replies, fill,
			fixture_close),
		cmocka_unit_test_setup_teardown(names_survive_revalidation_but_not_invalidation,
						fill, fixture_close),
		cmocka_unit_test_setup_teardown(a_refresh_of_the_new_dir_covers_a_renamed_object,
						fill, fixture_close),
		cmocka_unit_test_setup_teardown(
			a_rename_into_the_known_parent_keeps_the_dir_connected, fill,
			fixture_close),
		cmocka_unit_test_setup_teardown(max_ttl_drops_nothing, fill, fixture_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
