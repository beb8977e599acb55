/* Tests for how long and for whom the cache answers, and which replies it accepts. */

#include "tests/unit/metacache/meta_fixture.h"

#define A_DAY ((struct meta_policy){ true, DAY, SECONDS(60) })

static const char *const listed[] = { "a", "b" };

static void
attr_timeout_follows_the_policy_and_the_age(void **state)
{
	const struct {
		struct meta_policy policy;
		ftype3 type;
		int64_t age, timeout;
	} rows[] = {
		{ NO_TTL, NF3REG, DAY, 0 },           { NO_TTL, NF3DIR, DAY, 0 },
		{ A_DAY, NF3REG, 2 * DAY, DAY },      { A_DAY, NF3REG, SECONDS(5), SECONDS(5) },
		{ A_DAY, NF3REG, SECONDS(-5), 0 },    { A_DAY, NF3DIR, 0, SECONDS(60) },
		{ FOREVER, NF3REG, 0, META_FOREVER }, { FOREVER, NF3DIR, 0, META_FOREVER },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++)
		assert_int_equal(policy_attr_timeout(&rows[i].policy, rows[i].type, rows[i].age),
				 rows[i].timeout);
}

static void
attr_timeout_uses_the_age_by_the_nas_clock(void **state)
{
	(void)state;
	fixture_open(MIB, A_DAY, NULL, 0);
	/* This change shows that the NAS's clock is a week behind ours. */
	insert_lookup("/", "a", "a");
	fixture.ctime += SECONDS(1);
	insert_getattr("a");
	assert_int_equal(cached_size("a"), MISS);
	fixture.now += SECONDS(10);
	insert_getattr("a");
	fixture.now += SECONDS(9);
	assert_int_equal(cached_size("a"), 0);
	fixture.now += SECONDS(2);
	assert_int_equal(cached_size("a"), MISS);
}

static void
names_are_cached_once_their_version_has_settled(void **state)
{
	(void)state;
	fixture_open(MIB, A_DAY, NULL, 0);
	fixture.ctime = START + 1;
	insert_lookup("/", "absent", NULL);
	assert_int_equal(cached_lookup("/", "absent"), MISS);
	fixture.now += SECONDS(1);
	insert_lookup("/", "absent", NULL);
	assert_int_equal(cached_lookup("/", "absent"), NFS3ERR_NOENT);
}

static void
without_a_ttl_nothing_is_answered(void **state)
{
	(void)state;
	fixture_open(MIB, NO_TTL, NULL, 0);
	insert_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
	insert_listing("/", listed, COUNT(listed));
	insert_readlink("b", "target");
	insert_acl("a", ACL_MASK_ACCESS, 7);
	assert_int_equal(cached_size("a"), MISS);
	assert_int_equal(cached_lookup("/", "a"), MISS);
	assert_int_equal(cached_access("/"), MISS);
	assert_int_equal(cached_acl_user("a", ACL_MASK_ACCESS), MISS);
	assert_string_equal(cached_readlink("b"), "miss");
	assert_string_equal(cached_names("/", &(uint64_t){ 0 }, 9), "miss");
}

static void
without_a_ttl_a_read_needs_a_later_revalidation(void **state)
{
	struct credential caller = { .uid = 1 };
	nfs_fh3 file = fh("a");
	struct file_view view;
	int64_t arrived_at;

	(void)state;
	fixture_open(MIB, NO_TTL, NULL, 0);
	fixture.sent_at = ++fixture.now;
	arrived_at = ++fixture.now;
	insert_access("a", ACCESS3_READ);
	metacache_view(fixture.export, &file, &caller, fixture.now, &view);
	assert_false(file_view_allows_read(&view, arrived_at));
	fixture.sent_at = 0;
	insert_access("a", ACCESS3_READ);
	metacache_view(fixture.export, &file, &caller, fixture.now, &view);
	assert_true(file_view_allows_read(&view, arrived_at));
}

static void
names_expire_even_if_the_dir_times_are_unchanged(void **state)
{
	nfs_fh3 root = fh("/");

	(void)state;
	for (int refresh = 0; refresh < 2; refresh++) {
		fixture_open(MIB, A_DAY, NULL, 0);
		insert_listing("/", listed, COUNT(listed));
		fixture.now += DAY - SECONDS(1);
		insert_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
		assert_string_equal(cached_names("/", &(uint64_t){ 0 }, 9), "a b");
		if (refresh)
			metacache_refresh(fixture.export, &root, ++fixture.now);
		else
			fixture.now += SECONDS(1);
		insert_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
		assert_string_equal(cached_names("/", &(uint64_t){ 0 }, 9), "miss");
	}
}

static void
file_attributes_are_valid_only_while_the_dir_is_unchanged(void **state)
{
	(void)state;
	fixture_open(MIB, A_DAY, NULL, 0);
	insert_listing("/", listed, COUNT(listed));
	fixture.now += SECONDS(60);
	assert_int_equal(cached_size("a"), MISS);
	insert_getattr("/");
	assert_int_equal(cached_size("a"), 0);
	fixture.ctime += 7 * DAY + SECONDS(60);
	insert_getattr("/");
	assert_int_equal(cached_size("a"), MISS);
}

static void
a_denial_is_served_only_if_the_mode_explains_it(void **state)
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
		/* Joining a group could lift these denials. */
		{ "a", 1, 0640, 0, false },
		{ "a", 1, 0600, 0, false },
		{ "a", 1, 0664, read, false },
		{ "a", 1, 0754, read, false },
		{ "/d", 1, 0754, read, false },
		{ "/d", 1, 0775, list, false },
		/* Other export options could lift these denials. */
		{ "a", 5, 0644, read, false },
		{ "a", 0, 0444, read, false },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		fixture_open(MIB, FOREVER, NULL, 0);
		fixture.owner = 5;
		fixture.uid = rows[i].uid;
		fixture.mode = rows[i].mode;
		assert_int_equal(access_reply_is_cached(rows[i].handle, rows[i].allowed),
				 rows[i].repeated);
	}
}

static void
one_getattr_revalidates_the_names_of_a_dir(void **state)
{
	(void)state;
	fixture_open(MIB, A_DAY, NULL, 0);
	insert_listing("/", listed, COUNT(listed));
	insert_access("/", ACCESS3_LOOKUP);
	fixture.now += SECONDS(60);
	assert_int_equal(cached_lookup("/", "a"), MISS);
	insert_getattr("/");
	assert_int_equal(cached_lookup("/", "a"), NFS3_OK);
	assert_int_equal(cached_lookup("/", ".snapshot"), MISS);
	fixture.ctime++;
	insert_getattr("/");
	insert_access("/", ACCESS3_LOOKUP);
	assert_int_equal(cached_lookup("/", "a"), MISS);
}

static void
access_expires_even_if_the_version_is_unchanged(void **state)
{
	(void)state;
	fixture_open(MIB, (struct meta_policy){ true, SECONDS(5), SECONDS(5) }, NULL, 0);
	insert_access("a", ACCESS3_READ);
	fixture.now += SECONDS(59);
	insert_getattr("a");
	assert_int_equal(cached_access("a"), ACCESS3_READ);
	fixture.now += SECONDS(1);
	assert_int_equal(cached_access("a"), MISS);
}

static void
access_is_cached_for_each_user(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_listing("/", listed, COUNT(listed));
	fixture.uid = 2;
	assert_int_equal(cached_size("a"), MISS);
	insert_getattr("/");
	assert_int_equal(cached_access("/"), MISS);
	assert_string_equal(cached_names("/", &(uint64_t){ 0 }, 9), "miss");
	insert_access("/", ACCESS3_READ);
	assert_string_equal(cached_names("/", &(uint64_t){ 0 }, 9), "a b");
	assert_int_equal(cached_lookup("/", "a"), MISS);
}

static void
a_late_success_does_not_override_a_denial(void **state)
{
	int64_t sent_at;

	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_lookup("/", "a", "a");
	sent_at = ++fixture.now;
	insert_access("/", 0);
	fixture.sent_at = sent_at;
	insert_lookup("/", "a", "a");
	assert_int_equal(cached_lookup("/", "a"), MISS);
}

static void
a_reply_older_than_a_mutation_is_not_cached(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_listing("/", listed, COUNT(listed));
	insert_access("/", ACCESS3_READ | ACCESS3_LOOKUP);
	fixture.sent_at = ++fixture.now;
	fixture.size = 5;
	do_write("a");
	do_create("/", "new");
	do_remove("/", "b");
	fixture.size = 0;
	insert_getattr("a");
	insert_getattr("b");
	insert_lookup("/", "new", NULL);
	assert_int_not_equal(cached_size("a"), 0);
	assert_int_equal(cached_size("b"), MISS);
	assert_int_equal(cached_lookup("/", "new"), NFS3_OK);
	assert_string_equal(cached_names("/", &(uint64_t){ 0 }, 9), "new a");
}

static void
a_reply_older_than_a_refresh_or_drop_is_not_cached(void **state)
{
	nfs_fh3 root = fh("/");

	(void)state;
	for (int drop = 0; drop < 2; drop++) {
		fixture_open(MIB, FOREVER, NULL, 0);
		insert_lookup("/", "a", "a");
		fixture.sent_at = ++fixture.now;
		(drop ? metacache_drop : metacache_refresh)(fixture.export, &root, ++fixture.now);
		insert_listing("/", listed, COUNT(listed));
		assert_int_equal(cached_size("a"), MISS);
		assert_int_equal(cached_size("b"), MISS);
		fixture.sent_at = 0;
		insert_getattr("a");
		assert_int_equal(cached_size("a"), 0);
	}
}

static void
a_dropped_directory_is_not_found_by_its_key(void **state)
{
	nfs_fh3 root = fh("/"), file = fh("a");
	uint64_t key = handle_hash(&root);
	struct handle dir;
	char name[8];

	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_lookup("/", "a", "a");
	assert_true(metacache_find_dir(fixture.export, key, &dir));
	assert_true(metacache_find_name(fixture.export, key, &file, name, sizeof(name)));
	metacache_drop(fixture.export, &root, ++fixture.now);
	assert_false(metacache_find_name(fixture.export, key, &file, name, sizeof(name)));
	assert_false(metacache_find_dir(fixture.export, key, &dir));
}

static void
a_refused_create_may_have_truncated_its_file(void **state)
{
	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_lookup("/", "a", "a");
	insert_lookup("/", "b", "b");
	insert_lookup("/", "absent", NULL);
	insert_lookup("/", "inner", "/inner");
	insert_lookup("/inner", "c", "c");
	do_refused_truncation("/", "absent");
	do_refused_truncation("/", "a");
	assert_int_equal(cached_size("a"), MISS);
	assert_int_equal(cached_size("b"), 0);
	do_refused_truncation("/", "unknown");
	assert_int_equal(cached_size("b"), MISS);
	assert_int_equal(cached_size("c"), 0);
}

static void
a_removal_that_overlaps_a_creation_may_have_hit_the_new_file(void **state)
{
	struct call removal = { .proc = &procs[NFS3_REMOVE], .args.name = { fh("/"), "new" } };
	int64_t sent_at;

	(void)state;
	fixture_open(MIB, FOREVER, NULL, 0);
	insert_getattr("/");
	sent_at = ++fixture.now;
	metacache_begin_mutation(fixture.export, &removal);
	do_create("/", "new");
	assert_int_equal(cached_size("new"), 0);
	metacache_end_mutation(fixture.export, &removal, &(struct reply){ 0 },
			       (struct handle[2]){ 0 }, sent_at, ++fixture.now);
	assert_int_equal(cached_size("new"), MISS);
}

/* Under the old rule, other hosts may have written to the files since they were last checked. */
static void
a_dir_that_moves_under_a_longer_ttl_is_revalidated(void **state)
{
	const struct subtree_rule rule = { "sets", FOREVER };

	(void)state;
	for (int ours = 0; ours < 2; ours++) {
		fixture_open(MIB, NO_TTL, &rule, 1);
		insert_lookup("/", "sets", "/sets");
		insert_lookup("/", "new", "/new");
		insert_lookup("/new", "a", "a");
		fixture.now += DAY;
		if (ours)
			do_rename("/", "/sets", "new", "/new");
		else
			insert_lookup("/sets", "new", "/new");
		assert_int_equal(cached_size("a"), MISS);
		insert_getattr("a");
		assert_int_equal(cached_size("a"), 0);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		META_TEST(attr_timeout_follows_the_policy_and_the_age),
		META_TEST(attr_timeout_uses_the_age_by_the_nas_clock),
		META_TEST(names_are_cached_once_their_version_has_settled),
		META_TEST(without_a_ttl_nothing_is_answered),
		META_TEST(without_a_ttl_a_read_needs_a_later_revalidation),
		META_TEST(names_expire_even_if_the_dir_times_are_unchanged),
		META_TEST(file_attributes_are_valid_only_while_the_dir_is_unchanged),
		META_TEST(a_denial_is_served_only_if_the_mode_explains_it),
		META_TEST(one_getattr_revalidates_the_names_of_a_dir),
		META_TEST(access_expires_even_if_the_version_is_unchanged),
		META_TEST(access_is_cached_for_each_user),
		META_TEST(a_late_success_does_not_override_a_denial),
		META_TEST(a_reply_older_than_a_mutation_is_not_cached),
		META_TEST(a_reply_older_than_a_refresh_or_drop_is_not_cached),
		META_TEST(a_dropped_directory_is_not_found_by_its_key),
		META_TEST(a_refused_create_may_have_truncated_its_file),
		META_TEST(a_removal_that_overlaps_a_creation_may_have_hit_the_new_file),
		META_TEST(a_dir_that_moves_under_a_longer_ttl_is_revalidated),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
