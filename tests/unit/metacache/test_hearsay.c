/* What the cache makes of another host's word that something has changed. */

#include "tests/unit/metacache/rig.h"

/* /a/sub/file, /a/other, /b, and a file whose place is not known. */
static int
fill(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_lookup("/", "a", "/a");
	tell_lookup("/", "b", "/b");
	tell_lookup("/a", "sub", "/sub");
	tell_lookup("/a", "other", "other");
	tell_lookup("/a", "absent", NULL);
	tell_lookup("/sub", "file", "file");
	tell_getattr("stray");
	return 0;
}

static void
hear(void (*news)(struct volume *, const nfs_fh3 *, int64_t), const char *handle)
{
	nfs_fh3 object = fh(handle);

	news(rig.volume, &object, ++rig.now);
}

static void
hear_of_move(const char *handle, const char *directory)
{
	nfs_fh3 object = fh(handle), parent = fh(directory);

	metacache_moved(rig.volume, &object, handle_hash(&parent), ++rig.now);
}

static void
news_of_a_stranger_touches_nothing_but_its_late_reply(void **state)
{
	int64_t before = rig.now;

	(void)state;
	hear(metacache_recheck, "one");
	hear(metacache_revalidate, "two");
	hear_of_move("/three", "/b");
	assert_int_not_equal(ask_size("stray"), MISS);
	assert_int_not_equal(ask_lookup("/sub", "file"), MISS);

	rig.sent_at = before;
	tell_getattr("one");
	tell_getattr("two");
	tell_getattr("/three");
	assert_true(ask_size("one") == MISS && ask_size("two") == MISS &&
		    ask_size("/three") == MISS);
}

static void
names_outlast_a_recheck_but_not_a_change(void **state)
{
	(void)state;
	hear(metacache_recheck, "/a");
	assert_int_equal(ask_lookup("/a", "absent"), MISS);
	assert_int_not_equal(ask_size("other"), MISS);
	tell_access("/a", ACCESS3_LOOKUP);
	assert_int_equal(ask_lookup("/a", "absent"), NFS3ERR_NOENT);

	hear(metacache_revalidate, "/a");
	tell_access("/a", ACCESS3_LOOKUP);
	assert_int_equal(ask_lookup("/a", "absent"), MISS);
}

static void
what_has_moved_is_found_by_a_refresh_of_its_new_directory(void **state)
{
	(void)state;
	hear_of_move("/sub", "/b");
	hear_of_move("other", "/b");
	assert_true(ask_size("file") == MISS && ask_size("other") == MISS);
	tell_getattr("file");
	tell_getattr("other");
	assert_true(ask_size("file") != MISS && ask_size("other") != MISS);
	hear(metacache_refresh, "/b");
	assert_true(ask_size("file") == MISS && ask_size("other") == MISS);
}

static void
a_move_that_is_known_already_keeps_its_place(void **state)
{
	(void)state;
	hear_of_move("/sub", "/a");
	assert_int_equal(ask_size("file"), MISS);
	tell_getattr("file");
	hear(metacache_refresh, "/b");
	assert_int_not_equal(ask_size("file"), MISS);
}

static void
a_limit_on_trust_forgets_nothing(void **state)
{
	(void)state;
	rig.now += SECONDS(2);
	metacache_limit_trust(rig.volume, SECONDS(1));
	assert_int_equal(ask_size("file"), MISS);
	metacache_limit_trust(rig.volume, META_FOREVER);
	assert_int_not_equal(ask_size("file"), MISS);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			news_of_a_stranger_touches_nothing_but_its_late_reply, fill, rig_close),
		cmocka_unit_test_setup_teardown(names_outlast_a_recheck_but_not_a_change, fill,
						rig_close),
		cmocka_unit_test_setup_teardown(
			what_has_moved_is_found_by_a_refresh_of_its_new_directory, fill, rig_close),
		cmocka_unit_test_setup_teardown(a_move_that_is_known_already_keeps_its_place, fill,
						rig_close),
		cmocka_unit_test_setup_teardown(a_limit_on_trust_forgets_nothing, fill, rig_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
