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
		int64_t age, trust;
	} rows[] = {
		{ NO_TTL, NF3REG, DAY, 0 },           { NO_TTL, NF3DIR, DAY, 0 },
		{ A_DAY, NF3REG, 2 * DAY, DAY },      { A_DAY, NF3REG, SECONDS(5), SECONDS(5) },
		{ A_DAY, NF3REG, SECONDS(-5), 0 },    { A_DAY, NF3DIR, 0, SECONDS(60) },
		{ FOREVER, NF3REG, 0, META_FOREVER }, { FOREVER, NF3DIR, 0, META_FOREVER },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		assert_int_equal(policy_trust(&rows[i].policy, rows[i].type, rows[i].age),
				 rows[i].trust);
}

static void
a_file_is_trusted_for_its_age_by_the_clock_of_the_nas(void **state)
{
	(void)state;
	rig_open(MIB, A_DAY, NULL, 0);
	/* A change shows that the NAS is a week behind. */
	tell_lookup("/", "a", "a");
	rig.ctime += SECONDS(1);
	tell_getattr("a");
	assert_int_equal(ask_size("a"), MISS);
	rig.now += SECONDS(10);
	tell_getattr("a");
	rig.now += SECONDS(9);
	assert_int_equal(ask_size("a"), 0);
	rig.now += SECONDS(2);
	assert_int_equal(ask_size("a"), MISS);
}

static void
names_are_kept_once_their_version_has_settled(void **state)
{
	(void)state;
	rig_open(MIB, A_DAY, NULL, 0);
	rig.ctime = START + 1;
	tell_lookup("/", "absent", NULL);
	assert_int_equal(ask_lookup("/", "absent"), MISS);
	rig.now += SECONDS(1);
	tell_lookup("/", "absent", NULL);
	assert_int_equal(ask_lookup("/", "absent"), NFS3ERR_NOENT);
}

static void
without_a_ttl_nothing_is_answered(void **state)
{
	(void)state;
	rig_open(MIB, NO_TTL, NULL, 0);
	tell_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
	tell_listing("/", listed, COUNT(listed));
	tell_readlink("b", "target");
	tell_acl("a", ACL_MASK_ACCESS, 7);
	assert_int_equal(ask_size("a"), MISS);
	assert_int_equal(ask_lookup("/", "a"), MISS);
	assert_int_equal(ask_access("/"), MISS);
	assert_int_equal(ask_acl("a", ACL_MASK_ACCESS), MISS);
	assert_string_equal(ask_readlink("b"), "miss");
	assert_string_equal(ask_names("/", &(uint64_t){ 0 }, 9), "miss");
}

static void
without_a_ttl_a_read_needs_a_check_from_after_it_came(void **state)
{
	struct credential caller = { .uid = 1 };
	nfs_fh3 file = fh("a");
	struct file_view view;
	int64_t arrived_at;

	(void)state;
	rig_open(MIB, NO_TTL, NULL, 0);
	rig.sent_at = ++rig.now;
	arrived_at = ++rig.now;
	tell_access("a", ACCESS3_READ);
	metacache_view(rig.volume, &file, &caller, rig.now, &view);
	assert_false(view_allows_read(&view, arrived_at));
	rig.sent_at = 0;
	tell_access("a", ACCESS3_READ);
	metacache_view(rig.volume, &file, &caller, rig.now, &view);
	assert_true(view_allows_read(&view, arrived_at));
}

static void
names_go_with_the_ttl_or_a_refresh_though_the_times_stay(void **state)
{
	nfs_fh3 root = fh("/");

	(void)state;
	for (int refresh = 0; refresh < 2; refresh++) {
		rig_open(MIB, A_DAY, NULL, 0);
		tell_listing("/", listed, COUNT(listed));
		rig.now += DAY - SECONDS(1);
		tell_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
		assert_string_equal(ask_names("/", &(uint64_t){ 0 }, 9), "a b");
		if (refresh)
			metacache_refresh(rig.volume, &root, ++rig.now);
		else
			rig.now += SECONDS(1);
		tell_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
		assert_string_equal(ask_names("/", &(uint64_t){ 0 }, 9), "miss");
	}
}

static void
a_files_attributes_hold_only_while_its_directory_is_unchanged(void **state)
{
	(void)state;
	rig_open(MIB, A_DAY, NULL, 0);
	tell_listing("/", listed, COUNT(listed));
	rig.now += SECONDS(60);
	assert_int_equal(ask_size("a"), MISS);
	tell_getattr("/");
	assert_int_equal(ask_size("a"), 0);
	rig.ctime += 7 * DAY + SECONDS(60);
	tell_getattr("/");
	assert_int_equal(ask_size("a"), MISS);
}

static void
a_refusal_is_repeated_only_if_the_mode_is_its_cause(void **state)
{
	const uint32_t read = ACCESS3_READ, write = ACCESS3_MODIFY | ACCESS3_EXTEND;
	const uint32_t list = read | ACCESS3_LOOKUP;
	const struct {
		const char *handle;
		uint32_t uid, mode, allowed;
		bool repeated;
	} rows[] = {
		{ "a", 1, 0644, read, true },
		{ "a", 1, 0744, read, true },
		{ "a", 5, 0644, read | write, true },
		{ "a", 5, 0444, read, true },
		{ "a", 0, 0644, read | write, true },
		{ "/d", 1, 0755, list, true },
		/* A new group would help these. */
		{ "a", 1, 0640, 0, false },
		{ "a", 1, 0600, 0, false },
		{ "a", 1, 0664, read, false },
		{ "a", 1, 0754, read, false },
		{ "/d", 1, 0754, read, false },
		{ "/d", 1, 0775, list, false },
		/* Other options of the export would help these. */
		{ "a", 5, 0644, read, false },
		{ "a", 0, 0444, read, false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		rig_open(MIB, FOREVER, NULL, 0);
		rig.owner = 5;
		rig.uid = rows[i].uid;
		rig.mode = rows[i].mode;
		assert_int_equal(repeats_access(rows[i].handle, rows[i].allowed), rows[i].repeated);
	}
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
	rig_open(MIB, (struct policy){ true, SECONDS(5), SECONDS(5) }, NULL, 0);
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
		cmocka_unit_test_teardown(a_file_is_trusted_for_its_age_by_the_clock_of_the_nas,
					  rig_close),
		cmocka_unit_test_teardown(names_are_kept_once_their_version_has_settled, rig_close),
		cmocka_unit_test_teardown(without_a_ttl_nothing_is_answered, rig_close),
		cmocka_unit_test_teardown(without_a_ttl_a_read_needs_a_check_from_after_it_came,
					  rig_close),
		cmocka_unit_test_teardown(names_go_with_the_ttl_or_a_refresh_though_the_times_stay,
					  rig_close),
		cmocka_unit_test_teardown(
			a_files_attributes_hold_only_while_its_directory_is_unchanged, rig_close),
		cmocka_unit_test_teardown(a_refusal_is_repeated_only_if_the_mode_is_its_cause,
					  rig_close),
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
