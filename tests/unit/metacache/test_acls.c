#include <stdio.h>

#include "metacache/acls.h"
#include "tests/unit/metacache/rig.h"

#define ACCESS ACL_MASK_ACCESS
#define DEFAULT ACL_MASK_DEFAULT
#define A_DAY ((struct policy){ true, DAY, DAY })

static const char *
file_name(unsigned number)
{
	static char name[16];

	snprintf(name, sizeof(name), "%u", number);
	return name;
}

static void
a_hit_needs_the_callers_own_answer(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_acl("a", ACCESS, 7);
	rig.uid = 2;
	tell_access("a", ACCESS3_READ);
	assert_int_equal(ask_acl("a", ACCESS), MISS);
	tell_acl("a", ACCESS, 7);
	assert_int_equal(ask_acl("a", ACCESS), 7);
	tell_no_acl("a", NFS3ERR_ACCES, VERDICT_RAN);
	assert_int_equal(ask_acl("a", ACCESS), MISS);
	rig.uid = 1;
	assert_int_equal(ask_acl("a", ACCESS), 7);
}

static void
only_whole_lists_that_are_known_are_served(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_acl("/d", DEFAULT, 7);
	assert_int_equal(ask_acl("/d", DEFAULT), 7);
	assert_int_equal(ask_acl("/d", ACCESS), MISS);
	assert_int_equal(ask_acl("/d", ACCESS | DEFAULT), MISS);
	tell_acl("/d", ACCESS | DEFAULT, 7);
	tell_acl("/d", DEFAULT, 7);
	assert_int_equal(ask_acl("/d", ACCESS | DEFAULT), 7);
	assert_int_equal(ask_acl("/d", ACCESS), 7);
	assert_int_equal(ask_acl("/d", DEFAULT), 7);
	assert_int_equal(ask_acl("/d", NFSACL_MASK_ACL_COUNT), MISS);
	assert_int_equal(ask_acl("/d", 0), MISS);
}

static void
change_behind_our_back(const char *handle)
{
	rig.ctime++;
	tell_getattr(handle);
}

static void
change_behind_the_same_times(const char *handle)
{
	tell_acl(handle, ACCESS, 8);
}

static void
refresh(const char *handle)
{
	nfs_fh3 root = fh("/");

	(void)handle;
	metacache_refresh(rig.volume, &root, ++rig.now);
}

static void
any_change_takes_the_acl_and_the_access_results(void **state)
{
	static void (*const changes[])(const char *) = { do_setacl, do_write,
							 change_behind_our_back,
							 change_behind_the_same_times, refresh };

	(void)state;
	for (size_t i = 0; i < COUNT(changes); i++) {
		rig_open(MIB, FOREVER, NULL, 0);
		tell_acl("a", ACCESS, 7);
		tell_access("a", ACCESS3_READ);
		changes[i]("a");
		tell_getattr("a");
		assert_int_equal(ask_acl("a", ACCESS), MISS);
		assert_int_equal(ask_access("a"), MISS);
		tell_acl("a", ACCESS, 8);
		assert_int_equal(ask_acl("a", ACCESS), 8);
	}
}

static void
a_reply_that_a_change_has_overtaken_fills_nothing(void **state)
{
	int64_t sent_at;

	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	sent_at = ++rig.now;
	do_setacl("a");
	tell_getattr("a");
	rig.sent_at = sent_at;
	tell_acl("a", ACCESS, 7);
	assert_int_equal(ask_acl("a", ACCESS), MISS);
}

static void
an_acl_is_kept_once_its_version_has_settled(void **state)
{
	(void)state;
	rig_open(MIB, A_DAY, NULL, 0);
	rig.ctime = rig.now + 1;
	tell_acl("a", ACCESS, 7);
	assert_int_equal(ask_acl("a", ACCESS), MISS);
	rig.now += SECONDS(1);
	tell_acl("a", ACCESS, 7);
	assert_int_equal(ask_acl("a", ACCESS), 7);
	rig.now += SECONDS(200);
	assert_int_equal(ask_acl("a", ACCESS), MISS);
}

static void
equal_acls_of_different_owners_take_no_more_room(void **state)
{
	uint64_t before;

	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_acl("first", ACCESS, 7);
	for (rig.owner = 0; rig.owner < 100; rig.owner++)
		tell_getattr(file_name(rig.owner));
	before = metacache_stats(rig.cache).bytes;
	for (rig.owner = 0; rig.owner < 100; rig.owner++)
		tell_acl(file_name(rig.owner), ACCESS, 7);
	for (rig.owner = 0; rig.owner < 100; rig.owner++)
		assert_int_equal(ask_acl(file_name(rig.owner), ACCESS), 7);
	assert_int_equal(metacache_stats(rig.cache).bytes, before);
}

static void
acls_beyond_the_numbers_are_kept_too(void **state)
{
	(void)state;
	rig_open(16 * MIB, FOREVER, NULL, 0);
	for (unsigned i = 1; i <= 2 * ACL_NUMBERS; i++)
		tell_acl(file_name(i), ACCESS, i);
	do_write("1");
	tell_acl(file_name(0), ACCESS, 0);
	for (unsigned i = 0; i <= 2 * ACL_NUMBERS; i++)
		assert_int_equal(ask_acl(file_name(i), ACCESS), i == 1 ? MISS : (int64_t)i);
}

static void
acls_stay_within_the_limit(void **state)
{
	(void)state;
	rig_open(MIB / 16, FOREVER, NULL, 0);
	for (unsigned i = 0; i < 2000; i++) {
		tell_acl(file_name(i), ACCESS, i);
		assert_in_range(metacache_stats(rig.cache).bytes, 0, MIB / 16);
	}
	assert_int_equal(ask_acl("5", ACCESS), 5);
}

static void
a_file_systems_lack_of_acls_is_kept_for_each_object(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_getattr("a");
	tell_getattr("b");
	tell_no_acl("a", NFS3ERR_NOTSUPP, VERDICT_RAN);
	tell_no_acl("b", NFS3ERR_IO, VERDICT_RAN);
	tell_no_acl("b", NFS3_OK, VERDICT_SYSTEM_ERROR);
	assert_int_equal(ask_acl("a", ACCESS), NFS3ERR_NOTSUPP);
	assert_int_equal(ask_acl("b", ACCESS), MISS);
}

static void
the_lack_of_the_program_is_kept_for_the_export(void **state)
{
	(void)state;
	rig_open(MIB, (struct policy){ true, SECONDS(1), SECONDS(1) }, NULL, 0);
	tell_getattr("b");
	tell_no_acl("a", NFS3_OK, VERDICT_NO_PROGRAM);
	rig.now += SECONDS(59);
	assert_int_equal(ask_acl("b", ACCESS), NFS3ERR_NOTSUPP);
	rig.uid = 2;
	assert_int_equal(ask_acl("b", ACCESS), MISS);
	rig.uid = 1;
	rig.now += SECONDS(1);
	assert_int_equal(ask_acl("b", ACCESS), MISS);

	tell_no_acl("a", NFS3_OK, VERDICT_NO_PROGRAM);
	refresh("/");
	assert_int_equal(ask_acl("b", ACCESS), MISS);
	tell_no_acl("a", NFS3_OK, VERDICT_NO_PROGRAM);
	tell_acl("a", ACCESS, 7);
	assert_int_equal(ask_acl("b", ACCESS), MISS);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_hit_needs_the_callers_own_answer, rig_close),
		cmocka_unit_test_teardown(only_whole_lists_that_are_known_are_served, rig_close),
		cmocka_unit_test_teardown(any_change_takes_the_acl_and_the_access_results,
					  rig_close),
		cmocka_unit_test_teardown(a_reply_that_a_change_has_overtaken_fills_nothing,
					  rig_close),
		cmocka_unit_test_teardown(an_acl_is_kept_once_its_version_has_settled, rig_close),
		cmocka_unit_test_teardown(equal_acls_of_different_owners_take_no_more_room,
					  rig_close),
		cmocka_unit_test_teardown(acls_beyond_the_numbers_are_kept_too, rig_close),
		cmocka_unit_test_teardown(acls_stay_within_the_limit, rig_close),
		cmocka_unit_test_teardown(a_file_systems_lack_of_acls_is_kept_for_each_object,
					  rig_close),
		cmocka_unit_test_teardown(the_lack_of_the_program_is_kept_for_the_export,
					  rig_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
