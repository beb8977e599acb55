/* Tests when GETACL is served from the cache, and how ACLs share memory. */
#include <stdio.h>

#include "metacache/acl_cache.h"
#include "tests/unit/metacache/meta_fixture.h"

#define ACCESS ACL_MASK_ACCESS
#define DEFAULT ACL_MASK_DEFAULT
#define A_DAY ((struct meta_policy){ true, DAY, DAY })

static const char *
file_name(unsigned number)
{
	static char name[16];

	snprintf(name, sizeof(name), "%u", number);
	return name;
}

static void
a_hit_needs_an_earlier_getacl_by_the_caller(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_acl("a", ACCESS, 7);
	fixture.uid = 2;
	insert_access("a", ACCESS3_READ);
	assert_int_equal(cached_acl_user("a", ACCESS), MISS);
	insert_acl("a", ACCESS, 7);
	assert_int_equal(cached_acl_user("a", ACCESS), 7);
	insert_acl_error("a", NFS3ERR_ACCES, RPC_RESULT_SUCCESS);
	assert_int_equal(cached_acl_user("a", ACCESS), MISS);
	fixture.uid = 1;
	assert_int_equal(cached_acl_user("a", ACCESS), 7);
}

static void
only_whole_cached_lists_are_served(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_acl("/d", DEFAULT, 7);
	assert_int_equal(cached_acl_user("/d", DEFAULT), 7);
	assert_int_equal(cached_acl_user("/d", ACCESS), MISS);
	assert_int_equal(cached_acl_user("/d", ACCESS | DEFAULT), MISS);
	insert_acl("/d", ACCESS | DEFAULT, 7);
	insert_acl("/d", DEFAULT, 7);
	assert_int_equal(cached_acl_user("/d", ACCESS | DEFAULT), 7);
	assert_int_equal(cached_acl_user("/d", ACCESS), 7);
	assert_int_equal(cached_acl_user("/d", DEFAULT), 7);
	assert_int_equal(cached_acl_user("/d", NFSACL_MASK_ACL_COUNT), MISS);
	assert_int_equal(cached_acl_user("/d", 0), MISS);
}

static void
change_remotely(const char *handle)
{
	fixture.ctime++;
	insert_getattr(handle);
}

static void
change_with_same_times(const char *handle)
{
	insert_acl(handle, ACCESS, 8);
}

static void
refresh(const char *handle)
{
	nfs_fh3 root = fh("/");

	(void)handle;
	metacache_refresh(fixture.export, &root, ++fixture.now);
}

static void
any_change_drops_the_acl_and_the_access_results(void **state)
{
	static void (*const changes[])(const char *) = { do_setacl, do_write, change_remotely,
							 change_with_same_times, refresh };

	(void)state;
	for (size_t i = 0; i < COUNT(changes); i++) {
		fixture_open(MIB, FOREVER, NULL, 0);
		insert_acl("a", ACCESS, 7);
		insert_access("a", ACCESS3_READ);
		changes[i]("a");
		insert_getattr("a");
		assert_int_equal(cached_acl_user("a", ACCESS), MISS);
		assert_int_equal(cached_access("a"), MISS);
		insert_acl("a", ACCESS, 8);
		assert_int_equal(cached_acl_user("a", ACCESS), 8);
	}
}

static void
a_reply_older_than_a_mutation_is_not_cached(void **state)
{
	int64_t sent_at;

	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	sent_at = ++fixture.now;
	do_setacl("a");
	insert_getattr("a");
	fixture.sent_at = sent_at;
	insert_acl("a", ACCESS, 7);
	assert_int_equal(cached_acl_user("a", ACCESS), MISS);
}

static void
an_acl_is_cached_once_its_version_has_settled(void **state)
{
	(void)state;
	fixture_open(MIB, A_DAY, NULL, 0);
	fixture.ctime = fixture.now + 1;
	insert_acl("a", ACCESS, 7);
	assert_int_equal(cached_acl_user("a", ACCESS), MISS);
	fixture.now += SECONDS(1);
	insert_acl("a", ACCESS, 7);
	assert_int_equal(cached_acl_user("a", ACCESS), 7);
	fixture.now += SECONDS(200);
	assert_int_equal(cached_acl_user("a", ACCESS), MISS);
}

static void
equal_acls_of_different_owners_share_memory(void **state)
{
	uint64_t before;

	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_acl("first", ACCESS, 7);
	for (fixture.owner = 0; fixture.owner < 100; fixture.owner++)
		insert_getattr(file_name(fixture.owner));
	before = metacache_stats(fixture.cache).bytes;
	for (fixture.owner = 0; fixture.owner < 100; fixture.owner++)
		insert_acl(file_name(fixture.owner), ACCESS, 7);
	for (fixture.owner = 0; fixture.owner < 100; fixture.owner++)
		assert_int_equal(cached_acl_user(file_name(fixture.owner), ACCESS), 7);
	assert_int_equal(metacache_stats(fixture.cache).bytes, before);
}

static void
acls_are_cached_when_the_numbers_run_out(void **state)
{
	(void)state;
	fixture_open(16 * MIB, FOREVER, NULL, 0);
	for (unsigned i = 1; i <= 2 * ACL_NUMBERS; i++)
		insert_acl(file_name(i), ACCESS, i);
	do_write("1");
	insert_acl(file_name(0), ACCESS, 0);
	for (unsigned i = 0; i <= 2 * ACL_NUMBERS; i++)
		assert_int_equal(cached_acl_user(file_name(i), ACCESS), i == 1 ? MISS : (int64_t)i);
}

static void
acls_stay_within_the_limit(void **state)
{
	(void)state;
	fixture_open(MIB / 16, FOREVER, NULL, 0);
	for (unsigned i = 0; i < 2000; i++) {
		insert_acl(file_name(i), ACCESS, i);
		assert_in_range(metacache_stats(fixture.cache).bytes, 0, MIB / 16);
	}
	assert_int_equal(cached_acl_user("5", ACCESS), 5);
}

static void
notsupp_is_cached_for_each_object(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_getattr("a");
	insert_getattr("b");
	insert_acl_error("a", NFS3ERR_NOTSUPP, RPC_RESULT_SUCCESS);
	insert_acl_error("b", NFS3ERR_IO, RPC_RESULT_SUCCESS);
	insert_acl_error("b", NFS3_OK, RPC_RESULT_SYSTEM_ERR);
	assert_int_equal(cached_acl_user("a", ACCESS), NFS3ERR_NOTSUPP);
	assert_int_equal(cached_acl_user("b", ACCESS), MISS);
}

static void
prog_unavail_is_cached_for_the_export(void **state)
{
	(void)state;
	fixture_open(MIB, (struct meta_policy){ true, SECONDS(1), SECONDS(1) }, NULL, 0);
	insert_getattr("b");
	insert_acl_error("a", NFS3_OK, RPC_RESULT_PROG_UNAVAIL);
	fixture.now += SECONDS(59);
	assert_int_equal(cached_acl_user("b", ACCESS), NFS3ERR_NOTSUPP);
	fixture.uid = 2;
	assert_int_equal(cached_acl_user("b", ACCESS), MISS);
	fixture.uid = 1;
	fixture.now += SECONDS(1);
	assert_int_equal(cached_acl_user("b", ACCESS), MISS);

	insert_acl_error("a", NFS3_OK, RPC_RESULT_PROG_UNAVAIL);
	refresh("/");
	assert_int_equal(cached_acl_user("b", ACCESS), MISS);
	insert_acl_error("a", NFS3_OK, RPC_RESULT_PROG_UNAVAIL);
	insert_acl("a", ACCESS, 7);
	assert_int_equal(cached_acl_user("b", ACCESS), MISS);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		META_TEST(a_hit_needs_an_earlier_getacl_by_the_caller),
		META_TEST(only_whole_cached_lists_are_served),
		META_TEST(any_change_drops_the_acl_and_the_access_results),
		META_TEST(a_reply_older_than_a_mutation_is_not_cached),
		META_TEST(an_acl_is_cached_once_its_version_has_settled),
		META_TEST(equal_acls_of_different_owners_share_memory),
		META_TEST(acls_are_cached_when_the_numbers_run_out),
		META_TEST(acls_stay_within_the_limit),
		META_TEST(notsupp_is_cached_for_each_object),
		META_TEST(prog_unavail_is_cached_for_the_export),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
