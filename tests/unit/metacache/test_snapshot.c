#include "metacache/snapshot.h"
#include "tests/unit/metacache/rig.h"

struct saved {
	char *data;
	size_t size;
};

static const atomic_bool never;
static const char *const listed[] = { "a", "link" };
static struct saved snapshot, seal;
static int64_t begun_at;
static uint64_t limit = MIB;

static void
open_cache(void)
{
	const struct subtree_rule rule = { "sets", FOREVER };

	rig_open(limit, NO_TTL, &rule, 1);
}

/* The files in format-1/ were saved after this. They are never to be saved again. */
static void
fill(void)
{
	open_cache();
	rig.size = 42;
	tell_lookup("/", "sets", "/sets");
	tell_listing("/sets", listed, COUNT(listed));
	do_create("/sets", "made");
	tell_lookup("/sets", "absent", NULL);
	tell_readlink("link", "target");
	tell_access("a", ACCESS3_READ);
	rig.uid = 2;
	tell_access("a", 0);
	rig.uid = 1;
}

static void
assert_whole(void)
{
	assert_int_equal(metacache_stats(rig.cache).files, 5);
	assert_int_equal(ask_size("a"), 42);
	assert_string_equal(ask_names("/sets", &(uint64_t){ 0 }, 9), "made a link");
	assert_int_equal(ask_lookup("/sets", "made"), NFS3_OK);
	assert_int_equal(ask_lookup("/sets", "absent"), NFS3ERR_NOENT);
	assert_string_equal(ask_readlink("link"), "target");
	assert_int_equal(ask_access("a"), ACCESS3_READ);
	rig.uid = 2;
	assert_int_equal(ask_access("a"), MISS);
	assert_int_equal(ask_lookup("/sets", "a"), MISS);
}

/* And those in format-2/ and format-3/ after this. */
static void
fill_acls(void)
{
	fill();
	tell_acl("/sets", ACL_MASK_ACCESS | ACL_MASK_DEFAULT, 7);
	tell_acl("a", ACL_MASK_ACCESS, 8);
	tell_acl("made", ACL_MASK_ACCESS, 8);
	tell_no_acl("link", NFS3ERR_NOTSUPP, VERDICT_RAN);
}

static void
assert_acls_whole(void)
{
	assert_int_equal(ask_acl("/sets", ACL_MASK_DEFAULT), 7);
	assert_int_equal(ask_acl("a", ACL_MASK_ACCESS), 8);
	assert_int_equal(ask_acl("made", ACL_MASK_ACCESS), 8);
	assert_int_equal(ask_acl("link", ACL_MASK_ACCESS), NFS3ERR_NOTSUPP);
	assert_whole();
	rig.uid = 2;
	assert_int_equal(ask_acl("a", ACL_MASK_ACCESS), MISS);
	rig.uid = 1;
}

static void
assert_untrusted(void)
{
	tell_getattr("other");
	assert_int_equal(ask_size("a"), MISS);
	assert_int_equal(ask_lookup("/sets", "absent"), MISS);
	assert_string_equal(ask_readlink("link"), "miss");
}

static FILE *
rewrite(struct saved *saved)
{
	free(saved->data);
	return open_memstream(&saved->data, &saved->size);
}

static void
save_snapshot(void)
{
	FILE *file = rewrite(&snapshot);

	begun_at = ++rig.now;
	assert_true(snapshot_write(rig.cache, file, begun_at, &never));
	fclose(file);
}

static void
save_seal(void)
{
	FILE *file = rewrite(&seal);

	assert_true(seal_write(rig.cache, file, begun_at, ++rig.now));
	fclose(file);
}

/* Starts a new cache, and closes the files. Returns how many were refused. */
static int
load(FILE *seal_file, FILE *snapshot_file)
{
	struct restorer *restorer;
	int faults = 0;

	open_cache();
	restorer = restorer_new(rig.cache, ++rig.now);
	if (seal_file != NULL) {
		faults += restorer_read_seal(restorer, seal_file) != NULL;
		fclose(seal_file);
	}
	assert_non_null(snapshot_file);
	faults += restorer_read_snapshot(restorer, snapshot_file, &never) != NULL;
	fclose(snapshot_file);
	restorer_free(restorer);
	return faults;
}

static FILE *
reread(const struct saved *saved)
{
	return fmemopen(saved->data, saved->size, "r");
}

static int
restart(void)
{
	return load(reread(&seal), reread(&snapshot));
}

/* Each is served once, and none is told anything about "a". */
static void
add_users(uint32_t first, uint32_t end)
{
	rig.now += SECONDS(2);
	for (rig.uid = first; rig.uid < end; rig.uid++)
		tell_getattr("link");
}

static void
a_saved_yes_does_not_pass_to_the_next_owner_of_its_number(void **state)
{
	(void)state;
	for (int while_saving = 0; while_saving < 2; while_saving++) {
		rig.uid = 1;
		fill();
		if (while_saving)
			save_snapshot();
		add_users(100, 3000);
		if (!while_saving)
			save_snapshot();
		save_seal();
		assert_int_equal(restart(), 0);
		for (rig.uid = 100; rig.uid < 3000; rig.uid++)
			assert_int_equal(ask_access("a"), MISS);
		/* The table may have come back full. */
		rig.now += SECONDS(2);
		tell_access("a", ACCESS3_READ);
		assert_int_equal(ask_access("a"), ACCESS3_READ);
	}
	rig.uid = 1;
}

static void
ten_thousand_different_acls_come_back(void **state)
{
	char name[16];

	(void)state;
	limit = 64 * MIB;
	fill();
	for (unsigned i = 0; i < 10000; i++) {
		snprintf(name, sizeof(name), "%u", i);
		tell_lookup("/sets", name, name);
		tell_acl(name, ACL_MASK_ACCESS, i);
	}
	save_snapshot();
	save_seal();
	assert_int_equal(restart(), 0);
	limit = MIB;
	for (unsigned i = 0; i < 10000; i++) {
		snprintf(name, sizeof(name), "%u", i);
		assert_int_equal(ask_acl(name, ACL_MASK_ACCESS), i);
	}
}

static void
all_comes_back_time_and_again(void **state)
{
	(void)state;
	fill();
	for (int i = 0; i < 2; i++) {
		save_snapshot();
		save_seal();
		assert_int_equal(restart(), 0);
		assert_whole();
	}
}

static void
load_fixture(const char *seal_path, const char *snapshot_path)
{
	rig.now = START + DAY;
	assert_int_equal(load(fopen(seal_path, "r"), fopen(snapshot_path, "r")), 0);
}

static void
the_first_format_opens_whole(void **state)
{
	(void)state;
	load_fixture(FIXTURES "/format-1/metadata.seal", FIXTURES "/format-1/metadata");
	assert_whole();
}

static void
the_second_format_opens_whole(void **state)
{
	(void)state;
	load_fixture(FIXTURES "/format-2/metadata.seal", FIXTURES "/format-2/metadata");
	assert_acls_whole();
}

static void
the_third_format_opens_whole(void **state)
{
	(void)state;
	load_fixture(FIXTURES "/format-3/metadata.seal", FIXTURES "/format-3/metadata");
	assert_acls_whole();
}

static void
acls_come_back_only_with_the_seal(void **state)
{
	(void)state;
	fill_acls();
	for (int i = 0; i < 2; i++) {
		save_snapshot();
		save_seal();
		assert_int_equal(restart(), 0);
		assert_acls_whole();
	}
	assert_int_equal(load(NULL, reread(&snapshot)), 0);
	tell_getattr("a");
	assert_int_equal(ask_acl("a", ACL_MASK_ACCESS), MISS);
}

static void
a_nas_without_acls_is_remembered(void **state)
{
	(void)state;
	fill();
	tell_no_acl("a", NFS3_OK, VERDICT_NO_PROGRAM);
	save_snapshot();
	save_seal();
	assert_int_equal(restart(), 0);
	assert_int_equal(ask_acl("/sets", ACL_MASK_DEFAULT), NFS3ERR_NOTSUPP);
}

static void
without_its_own_seal_nothing_is_trusted_until_checked(void **state)
{
	(void)state;
	fill();
	save_snapshot();
	save_seal();
	save_snapshot();
	assert_int_equal(restart(), 0);
	assert_untrusted();
	assert_int_equal(load(NULL, reread(&snapshot)), 0);
	assert_untrusted();
	tell_getattr("a");
	assert_int_equal(ask_access("a"), MISS);
}

static void
what_changed_before_the_seal_is_left_out(void **state)
{
	nfs_fh3 sets = fh("/sets");

	(void)state;
	fill();
	save_snapshot();
	do_write("a");
	do_create("/sets", "absent");
	save_seal();
	assert_int_equal(restart(), 0);
	assert_int_equal(ask_size("a"), MISS);
	assert_int_equal(ask_lookup("/sets", "absent"), MISS);
	assert_string_equal(ask_readlink("link"), "target");

	fill();
	save_snapshot();
	metacache_refresh(rig.volume, &sets, ++rig.now);
	save_seal();
	assert_int_equal(restart(), 0);
	assert_untrusted();
}

static void
a_longer_ttl_has_everything_checked_again(void **state)
{
	(void)state;
	rig_open(MIB, NO_TTL, NULL, 0);
	tell_lookup("/", "sets", "/sets");
	tell_lookup("/sets", "a", "a");
	save_snapshot();
	save_seal();
	assert_int_equal(restart(), 0);
	assert_int_equal(ask_size("a"), MISS);
	tell_getattr("a");
	assert_int_equal(ask_size("a"), 0);
}

static void
a_reader_among_our_own_names_misses_none_after_a_restart(void **state)
{
	uint64_t cookie = 0;

	(void)state;
	fill();
	do_create("/sets", "second");
	do_create("/sets", "third");
	assert_string_equal(ask_names("/sets", &cookie, 1), "made");
	do_remove("/sets", "made");
	save_snapshot();
	save_seal();
	assert_int_equal(restart(), 0);
	assert_string_equal(ask_names("/sets", &cookie, 9), "second third a link");
}

static void
every_truncation_and_a_flipped_bit_in_every_byte_are_noticed(void **state)
{
	struct saved *files[] = { &snapshot, &seal };

	(void)state;
	fill();
	save_snapshot();
	save_seal();
	for (size_t i = 0; i < COUNT(files); i++) {
		unsigned char *bytes = (unsigned char *)files[i]->data;
		size_t size = files[i]->size;

		for (size_t at = 0; at < size; at++) {
			files[i]->size = at;
			assert_int_equal(restart(), 1);
			assert_untrusted();
			files[i]->size = size;
			bytes[at] ^= 1U << at % 8;
			assert_int_equal(restart(), 1);
			assert_untrusted();
			bytes[at] ^= 1U << at % 8;
		}
	}
	assert_int_equal(restart(), 0);
	assert_whole();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(all_comes_back_time_and_again, rig_close),
		cmocka_unit_test_teardown(a_saved_yes_does_not_pass_to_the_next_owner_of_its_number,
					  rig_close),
		cmocka_unit_test_teardown(ten_thousand_different_acls_come_back, rig_close),
		cmocka_unit_test_teardown(the_first_format_opens_whole, rig_close),
		cmocka_unit_test_teardown(the_second_format_opens_whole, rig_close),
		cmocka_unit_test_teardown(the_third_format_opens_whole, rig_close),
		cmocka_unit_test_teardown(acls_come_back_only_with_the_seal, rig_close),
		cmocka_unit_test_teardown(a_nas_without_acls_is_remembered, rig_close),
		cmocka_unit_test_teardown(without_its_own_seal_nothing_is_trusted_until_checked,
					  rig_close),
		cmocka_unit_test_teardown(what_changed_before_the_seal_is_left_out, rig_close),
		cmocka_unit_test_teardown(a_longer_ttl_has_everything_checked_again, rig_close),
		cmocka_unit_test_teardown(a_reader_among_our_own_names_misses_none_after_a_restart,
					  rig_close),
		cmocka_unit_test_teardown(
			every_truncation_and_a_flipped_bit_in_every_byte_are_noticed, rig_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
