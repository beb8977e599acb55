#include "metacache/import.h"
#include "tests/unit/metacache/meta_fixture.h"

#define HOUR SECONDS(3600)
#define ONE_DAY ((struct meta_policy){ true, DAY, DAY })
#define MAY_ENTER (ACCESS3_READ | ACCESS3_LOOKUP)

/* Opens a cache that has served the user an ACCESS of the root. */
static void
open_cache(struct meta_policy policy)
{
	fixture_open(MIB, policy, NULL, 0);
	insert_access("/", MAY_ENTER);
}

static struct file_view
view_of(const char *handle)
{
	nfs_fh3 file = fh(handle);
	struct file_view view;

	metacache_view(fixture.export, &file, &(struct credential){ .uid = fixture.uid },
		       ++fixture.now, &view);
	return view;
}

static void
an_import_expires_when_the_other_hosts_reply_would(void **state)
{
	(void)state;
	open_cache(ONE_DAY);
	assert_true(import_lookup("/", "a", "a", 20 * HOUR));
	assert_true(import_access("a", ACCESS3_READ, 23 * HOUR));
	assert_true(view_of("a").readable && view_of("a").settled);
	fixture.now += 2 * HOUR;
	assert_int_equal(cached_access("a"), MISS);
	assert_int_equal(cached_size("a"), 0);
	assert_int_equal(cached_lookup("/", "a"), NFS3_OK);
	fixture.now += 2 * HOUR;
	assert_int_equal(cached_size("a"), MISS);
	assert_int_equal(cached_lookup("/", "a"), MISS);
	assert_false(import_lookup("/", "b", "b", DAY));
}

static void
an_old_name_does_not_last_as_long_as_newer_ones(void **state)
{
	(void)state;
	open_cache(ONE_DAY);
	insert_lookup("/", "new", "new");
	assert_true(import_lookup("/", "absent", NULL, 23 * HOUR));
	fixture.now += 2 * HOUR;
	assert_int_equal(cached_lookup("/", "absent"), MISS);
}

static void
only_an_access_grants_and_only_to_a_user_who_was_served(void **state)
{
	(void)state;
	open_cache(FOREVER);
	assert_true(import_lookup("/", "d", "/d", HOUR));
	assert_false(import_lookup("/d", "a", "a", HOUR));
	assert_int_equal(cached_lookup("/d", "a"), MISS);
	assert_true(import_access("/d", MAY_ENTER, HOUR));
	assert_int_equal(cached_lookup("/d", "a"), NFS3_OK);
	assert_false(view_of("a").readable);

	fixture.uid = 2;
	assert_false(import_access("a", ACCESS3_READ, HOUR));
	assert_int_equal(cached_size("a"), MISS);
}

static void
a_refusal_to_this_host_stands(void **state)
{
	(void)state;
	open_cache(FOREVER);
	insert_lookup("/", "a", "a");
	insert_access("a", 0);
	fixture.now += HOUR;
	assert_false(import_access("a", ACCESS3_READ, SECONDS(5)));
	assert_false(view_of("a").readable);
}

static void
only_a_later_version_replaces_the_cached_one(void **state)
{
	(void)state;
	open_cache(FOREVER);
	fixture.size = 2;
	insert_lookup("/", "a", "a");
	insert_access("a", ACCESS3_READ);
	fixture.now += HOUR;
	fixture.size = 1;
	fixture.ctime -= DAY;
	assert_false(import_access("a", ACCESS3_READ, SECONDS(5)));
	assert_int_equal(cached_size("a"), 2);

	fixture.size = 3;
	fixture.ctime += 2 * DAY;
	assert_true(import_access("a", ACCESS3_READ, SECONDS(5)));
	assert_int_equal(cached_size("a"), 3);
	assert_true(import_access("a", ACCESS3_READ, SECONDS(10)));
}

static void
an_import_undoes_no_change_invalidation_or_refresh(void **state)
{
	nfs_fh3 invalidated = fh("invalidated"), root = fh("/");

	(void)state;
	open_cache(FOREVER);
	insert_lookup("/", "written", "written");
	insert_lookup("/", "refreshed", "refreshed");
	do_write("written");
	metacache_invalidate(fixture.export, &invalidated, ++fixture.now);
	fixture.now += HOUR;
	assert_false(import_access("written", ACCESS3_READ, 2 * HOUR));
	assert_false(import_lookup("/", "invalidated", "invalidated", 2 * HOUR));
	assert_true(import_lookup("/", "invalidated", "invalidated", SECONDS(5)));

	metacache_refresh(fixture.export, &root, ++fixture.now);
	fixture.now += SECONDS(10);
	assert_false(import_access("refreshed", ACCESS3_READ, SECONDS(20)));
	assert_int_equal(cached_size("invalidated"), MISS);
	assert_true(import_access("refreshed", ACCESS3_READ, SECONDS(5)));
}

static void
a_new_host_imports_what_is_older_than_its_first_recheck(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	metacache_refresh_all(fixture.export, ++fixture.now);
	insert_access("/", MAY_ENTER);
	assert_true(import_lookup("/", "a", "a", HOUR));
	metacache_refresh_all(fixture.export, ++fixture.now);
	assert_int_equal(cached_size("a"), MISS);
}

static void
what_had_not_settled_gains_no_age_from_the_clocks(void **state)
{
	(void)state;
	open_cache(ONE_DAY);
	fixture.ctime = fixture.now + DAY; /* the NAS's clock gives no age for this */
	fixture.age = 0;
	fixture.now += SECONDS(10);
	insert_lookup("/", "a", "a");
	insert_access("/", MAY_ENTER);
	assert_false(import_access("a", ACCESS3_READ, SECONDS(2)));
	assert_false(view_of("a").settled);

	fixture.now += SECONDS(10);
	assert_false(import_lookup("/", "absent", NULL, SECONDS(2)));
	fixture.age = SECONDS(5);
	assert_true(import_lookup("/", "absent", NULL, SECONDS(2)));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		META_TEST(an_import_expires_when_the_other_hosts_reply_would),
		META_TEST(an_old_name_does_not_last_as_long_as_newer_ones),
		META_TEST(only_an_access_grants_and_only_to_a_user_who_was_served),
		META_TEST(a_refusal_to_this_host_stands),
		META_TEST(only_a_later_version_replaces_the_cached_one),
		META_TEST(an_import_undoes_no_change_invalidation_or_refresh),
		META_TEST(a_new_host_imports_what_is_older_than_its_first_recheck),
		META_TEST(what_had_not_settled_gains_no_age_from_the_clocks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
