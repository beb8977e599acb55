/* For how long, and for whom, the cache answers; and which replies it believes. */

#include "tests/unit/metacache/rig.h"

#define A_DAY ((struct policy){ true, DAY, SECONDS(60) })

static const char *const listed[] = { "a", "b" };

static void
trust_follows_the_settings_and_the_age(void **state)
{
	const struct {
		struct policy policy;
		ftype3 type;
		int64_t age, trust, vouch;
	} rows[] = {
		{ NO_TTL, NF3REG, DAY, 0, SECONDS(3) },
		{ NO_TTL, NF3DIR, DAY, 0, SECONDS(3) },
		{ A_DAY, NF3REG, 2 * DAY, DAY, DAY },
		{ A_DAY, NF3REG, SECONDS(5), SECONDS(5), SECONDS(5) },
		{ A_DAY, NF3REG, SECONDS(-5), 0, 0 },
		{ A_DAY, NF3DIR, 0, SECONDS(60), SECONDS(60) },
		{ FOREVER, NF3REG, 0, META_FOREVER, META_FOREVER },
		{ FOREVER, NF3DIR, 0, META_FOREVER, META_FOREVER },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		fattr3 attributes = { .type = rows[i].type, .ctime.seconds = START / META_SECOND };
		int64_t checked_at = START + rows[i].age;

		assert_int_equal(policy_trust(&rows[i].policy, &attributes, checked_at),
				 rows[i].trust);
		assert_int_equal(policy_vouch(&rows[i].policy, &attributes, checked_at),
				 rows[i].vouch);
	}
}

static void
a_version_ripens_in_two_seconds_unless_it_is_old(void **state)
{
	fattr3 attributes = { .ctime.seconds = START / META_SECOND };
	int64_t old = START + SECONDS(600);

	(void)state;
	assert_false(version_is_ripe(&attributes, START, START + SECONDS(2) - 1));
	assert_true(version_is_ripe(&attributes, START, START + SECONDS(2)));
	assert_false(version_is_ripe(&attributes, old - 1, old - 1));
	assert_true(version_is_ripe(&attributes, old, old));
}

static void
names_of_an_unripe_version_are_not_kept(void **state)
{
	(void)state;
	rig_open(MIB, A_DAY, NULL, 0);
	rig.ctime = START;
	tell_lookup("/", "absent", NULL);
	assert_int_equal(ask_lookup("/", "absent"), MISS);
	rig.now += SECONDS(2);
	tell_lookup("/", "absent", NULL);
	assert_int_equal(ask_lookup("/", "absent"), NFS3ERR_NOENT);
}

static void
without_a_ttl_attributes_only_vouch(void **state)
{
	(void)state;
	rig_open(MIB, NO_TTL, NULL, 0);
	tell_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
	tell_listing("/", listed, COUNT(listed));
	assert_int_equal(ask_size("a"), MISS);
	assert_int_equal(ask_lookup("/", "a"), MISS);
	assert_string_equal(ask_names("/", &(uint64_t){ 0 }, 9), "a b");
	rig.now += SECONDS(3);
	assert_string_equal(ask_names("/", &(uint64_t){ 0 }, 9), "miss");
}

static void
one_check_renews_a_directorys_names(void **state)
{
	(void)state;
	rig_open(MIB, A_DAY, NULL, 0);
	tell_listing("/", listed, COUNT(listed));
	tell_access("/", ACCESS3_LOOKUP);
	rig.now += SECONDS(60);
	assert_int_equal(ask_lookup("/", "a"), MISS);
	tell_getattr("/");
	assert_int_equal(ask_lookup("/", "a"), NFS3_OK);
	assert_int_equal(ask_lookup("/", ".snapshot"), MISS);
	rig.ctime++;
	tell_getattr("/");
	tell_access("/", ACCESS3_LOOKUP);
	assert_int_equal(ask_lookup("/", "a"), MISS);
}

static void
rights_expire_though_the_version_stays(void **state)
{
	(void)state;
	rig_open(MIB, NO_TTL, NULL, 0);
	tell_access("a", ACCESS3_READ);
	rig.now += SECONDS(59);
	tell_getattr("a");
	assert_int_equal(ask_access("a"), ACCESS3_READ);
	rig.now += SECONDS(1);
	assert_int_equal(ask_access("a"), MISS);
}

static void
each_user_needs_a_yes_of_their_own(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_listing("/", listed, COUNT(listed));
	rig.uid = 2;
	assert_int_equal(ask_size("a"), MISS);
	tell_getattr("/");
	assert_int_equal(ask_access("/"), MISS);
	assert_string_equal(ask_names("/", &(uint64_t){ 0 }, 9), "miss");
	tell_access("/", ACCESS3_READ);
	assert_string_equal(ask_names("/", &(uint64_t){ 0 }, 9), "a b");
	assert_int_equal(ask_lookup("/", "a"), MISS);
}

static void
a_late_yes_does_not_overrule_a_no(void **state)
{
	int64_t sent_at;

	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_lookup("/", "a", "a");
	sent_at = ++rig.now;
	tell_access("/", 0);
	rig.sent_at = sent_at;
	tell_lookup("/", "a", "a");
	assert_int_equal(ask_lookup("/", "a"), MISS);
}

static void
a_reply_from_before_a_change_fills_nothing(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_listing("/", listed, COUNT(listed));
	tell_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
	rig.sent_at = ++rig.now;
	rig.size = 5;
	do_write("a");
	do_create("/", "new");
	do_remove("/", "b");
	rig.size = 0;
	tell_getattr("a");
	tell_getattr("b");
	tell_lookup("/", "new", NULL);
	assert_int_not_equal(ask_size("a"), 0);
	assert_int_equal(ask_size("b"), MISS);
	assert_int_equal(ask_lookup("/", "new"), NFS3_OK);
	assert_string_equal(ask_names("/", &(uint64_t){ 0 }, 9), "new a");
}

static void
a_reply_from_before_a_refresh_or_drop_fills_nothing(void **state)
{
	nfs_fh3 root = fh("/");

	(void)state;
	for (int drop = 0; drop < 2; drop++) {
		rig_open(MIB, FOREVER, NULL, 0);
		tell_lookup("/", "a", "a");
		rig.sent_at = ++rig.now;
		(drop ? metacache_drop : metacache_refresh)(rig.volume, &root, ++rig.now);
		tell_listing("/", listed, COUNT(listed));
		assert_int_equal(ask_size("a"), MISS);
		assert_int_equal(ask_size("b"), MISS);
		rig.sent_at = 0;
		tell_getattr("a");
		assert_int_equal(ask_size("a"), 0);
	}
}

static void
a_refused_create_may_have_truncated_its_file(void **state)
{
	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_lookup("/", "a", "a");
	tell_lookup("/", "b", "b");
	tell_lookup("/", "absent", NULL);
	tell_lookup("/", "inner", "/inner");
	tell_lookup("/inner", "c", "c");
	do_refused_truncation("/", "absent");
	do_refused_truncation("/", "a");
	assert_int_equal(ask_size("a"), MISS);
	assert_int_equal(ask_size("b"), 0);
	do_refused_truncation("/", "unknown");
	assert_int_equal(ask_size("b"), MISS);
	assert_int_equal(ask_size("c"), 0);
}

static void
a_removal_that_overlaps_a_creation_may_have_hit_the_new_file(void **state)
{
	struct call removal = { .proc = &procs[NFS3_REMOVE], .args.name = { fh("/"), "new" } };
	int64_t sent_at;

	(void)state;
	rig_open(MIB, FOREVER, NULL, 0);
	tell_getattr("/");
	sent_at = ++rig.now;
	metacache_begin_change(rig.volume, &removal);
	do_create("/", "new");
	assert_int_equal(ask_size("new"), 0);
	metacache_end_change(rig.volume, &removal, &(struct reply){ 0 }, (struct handle[2]){ 0 },
			     sent_at, ++rig.now);
	assert_int_equal(ask_size("new"), MISS);
}

/* Other hosts may have written to it since we looked, as its old rule allowed them to. */
static void
what_moves_under_a_laxer_rule_is_checked_again(void **state)
{
	const struct subtree_rule rule = { "sets", FOREVER };

	(void)state;
	for (int ours = 0; ours < 2; ours++) {
		rig_open(MIB, NO_TTL, &rule, 1);
		tell_lookup("/", "sets", "/sets");
		tell_lookup("/", "new", "/new");
		tell_lookup("/new", "a", "a");
		rig.now += DAY;
		if (ours)
			do_rename("/", "/sets", "new", "/new");
		else
			tell_lookup("/sets", "new", "/new");
		assert_int_equal(ask_size("a"), MISS);
		tell_getattr("a");
		assert_int_equal(ask_size("a"), 0);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(trust_follows_the_settings_and_the_age, rig_close),
		cmocka_unit_test_teardown(a_version_ripens_in_two_seconds_unless_it_is_old,
					  rig_close),
		cmocka_unit_test_teardown(names_of_an_unripe_version_are_not_kept, rig_close),
		cmocka_unit_test_teardown(without_a_ttl_attributes_only_vouch, rig_close),
		cmocka_unit_test_teardown(one_check_renews_a_directorys_names, rig_close),
		cmocka_unit_test_teardown(rights_expire_though_the_version_stays, rig_close),
		cmocka_unit_test_teardown(each_user_needs_a_yes_of_their_own, rig_close),
		cmocka_unit_test_teardown(a_late_yes_does_not_overrule_a_no, rig_close),
		cmocka_unit_test_teardown(a_reply_from_before_a_change_fills_nothing, rig_close),
		cmocka_unit_test_teardown(a_reply_from_before_a_refresh_or_drop_fills_nothing,
					  rig_close),
		cmocka_unit_test_teardown(a_refused_create_may_have_truncated_its_file, rig_close),
		cmocka_unit_test_teardown(
			a_removal_that_overlaps_a_creation_may_have_hit_the_new_file, rig_close),
		cmocka_unit_test_teardown(what_moves_under_a_laxer_rule_is_checked_again,
					  rig_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
