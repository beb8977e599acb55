/* Tests saving and loading the cache, including older formats and damaged files. */
#include "metacache/pack.h"
#include "metacache/snapshot.h"
#include "metacache/snapshot_format.h"
#include "tests/unit/metacache/meta_fixture.h"

#define FIXTURES SOURCE_DIR "/tests/unit/metacache"

struct test_saved_file {
	char *data;
	size_t size;
};

static const atomic_bool never;
static const char *const listed[] = { "a", "link" };
static struct test_saved_file snapshot, seal;
static int64_t begun_at;
static uint64_t limit = MIB;

static void
open_cache(void)
{
	const struct subtree_rule rule = { "sets", FOREVER };

	fixture_open(limit, NO_TTL, &rule, 1);
}

/* Caches a directory with each kind of name, a symbolic link, and the access of two users. */
static void
fill(void)
{
	open_cache();
	fixture.size = 42;
	insert_lookup("/", "sets", "/sets");
	insert_listing("/sets", listed, COUNT(listed));
	do_create("/sets", "made");
	insert_lookup("/sets", "absent", NULL);
	insert_readlink("link", "target");
	insert_access("a", ACCESS3_READ);
	fixture.uid = 2;
	insert_access("a", 0);
	fixture.uid = 1;
}

static void
assert_restored(void)
{
	assert_int_equal(metacache_stats(fixture.cache).files, 5);
	assert_int_equal(cached_size("a"), 42);
	assert_string_equal(cached_names("/sets", &(uint64_t){ 0 }, 9), "made a link");
	assert_int_equal(cached_lookup("/sets", "made"), NFS3_OK);
	assert_int_equal(cached_lookup("/sets", "absent"), NFS3ERR_NOENT);
	assert_string_equal(cached_readlink("link"), "target");
	assert_int_equal(cached_access("a"), ACCESS3_READ);
	fixture.uid = 2;
	assert_int_equal(cached_access("a"), MISS);
	assert_int_equal(cached_lookup("/sets", "a"), MISS);
}

/* The files in format-2/ and format-3/ hold this state. They must never be regenerated. */
static void
fill_acls(void)
{
	fill();
	insert_acl("/sets", ACL_MASK_ACCESS | ACL_MASK_DEFAULT, 7);
	insert_acl("a", ACL_MASK_ACCESS, 8);
	insert_acl("made", ACL_MASK_ACCESS, 8);
	insert_acl_error("link", NFS3ERR_NOTSUPP, RPC_RESULT_SUCCESS);
}

static void
assert_acls_restored(void)
{
	assert_int_equal(cached_acl_user("/sets", ACL_MASK_DEFAULT), 7);
	assert_int_equal(cached_acl_user("a", ACL_MASK_ACCESS), 8);
	assert_int_equal(cached_acl_user("made", ACL_MASK_ACCESS), 8);
	assert_int_equal(cached_acl_user("link", ACL_MASK_ACCESS), NFS3ERR_NOTSUPP);
	assert_restored();
	fixture.uid = 2;
	assert_int_equal(cached_acl_user("a", ACL_MASK_ACCESS), MISS);
	fixture.uid = 1;
}

static void
assert_nothing_valid(void)
{
	insert_getattr("other");
	assert_int_equal(cached_size("a"), MISS);
	assert_int_equal(cached_lookup("/sets", "absent"), MISS);
	assert_string_equal(cached_readlink("link"), "miss");
}

static FILE *
rewrite(struct test_saved_file *saved)
{
	free(saved->data);
	return open_memstream(&saved->data, &saved->size);
}

static void
save_snapshot(void)
{
	FILE *file = rewrite(&snapshot);

	begun_at = ++fixture.now;
	assert_true(snapshot_write(fixture.cache, file, begun_at, &never));
	fclose(file);
}

static void
save_seal(void)
{
	FILE *file = rewrite(&seal);

	assert_true(snapshot_write_seal(fixture.cache, file, begun_at, ++fixture.now));
	fclose(file);
}

/* Loads the files into a new cache, and closes them. Returns how many were rejected. */
static int
load(FILE *seal_file, FILE *snapshot_file)
{
	struct snapshot_reader *reader;
	int errors = 0;

	open_cache();
	reader = snapshot_reader_new(fixture.cache, ++fixture.now);
	if (seal_file != NULL) {
		errors += snapshot_read_seal(reader, seal_file) != NULL;
		fclose(seal_file);
	}
	assert_non_null(snapshot_file);
	errors += snapshot_read(reader, snapshot_file, &never) != NULL;
	fclose(snapshot_file);
	snapshot_reader_free(reader);
	return errors;
}

static FILE *
reread(const struct test_saved_file *saved)
{
	return fmemopen(saved->data, saved->size, "r");
}

static int
restart(void)
{
	return load(reread(&seal), reread(&snapshot));
}

/* Has the NAS serve each uid once, without giving any of them access to "a". */
static void
add_users(uint32_t first, uint32_t end)
{
	fixture.now += SECONDS(2);
	for (fixture.uid = first; fixture.uid < end; fixture.uid++)
		insert_getattr("link");
}

static void
saved_access_does_not_pass_to_the_next_user_of_a_number(void **state)
{
	(void)state;
	for (int while_saving = 0; while_saving < 2; while_saving++) {
		fixture.uid = 1;
		fill();
		if (while_saving)
			save_snapshot();
		add_users(100, 3000);
		if (!while_saving)
			save_snapshot();
		save_seal();
		assert_int_equal(restart(), 0);
		for (fixture.uid = 100; fixture.uid < 3000; fixture.uid++)
			assert_int_equal(cached_access("a"), MISS);
		/* The table of users may be full after the restart. */
		fixture.now += SECONDS(2);
		insert_access("a", ACCESS3_READ);
		assert_int_equal(cached_access("a"), ACCESS3_READ);
	}
	fixture.uid = 1;
}

static void
ten_thousand_different_acls_are_restored(void **state)
{
	char name[16];

	(void)state;
	limit = 64 * MIB;
	fill();
	for (unsigned i = 0; i < 10000; i++) {
		snprintf(name, sizeof(name), "%u", i);
		insert_lookup("/sets", name, name);
		insert_acl(name, ACL_MASK_ACCESS, i);
	}
	save_snapshot();
	save_seal();
	assert_int_equal(restart(), 0);
	limit = MIB;
	for (unsigned i = 0; i < 10000; i++) {
		snprintf(name, sizeof(name), "%u", i);
		assert_int_equal(cached_acl_user(name, ACL_MASK_ACCESS), i);
	}
}

static void
everything_survives_repeated_restarts(void **state)
{
	(void)state;
	fill();
	for (int i = 0; i < 2; i++) {
		save_snapshot();
		save_seal();
		assert_int_equal(restart(), 0);
		assert_restored();
	}
}

static void
load_fixture(const char *seal_path, const char *snapshot_path)
{
	fixture.now = START + DAY;
	assert_int_equal(load(fopen(seal_path, "r"), fopen(snapshot_path, "r")), 0);
}

static void
format_2_loads(void **state)
{
	(void)state;
	load_fixture(FIXTURES "/format-2/metadata.seal", FIXTURES "/format-2/metadata");
	assert_acls_restored();
}

static void
format_3_loads(void **state)
{
	(void)state;
	load_fixture(FIXTURES "/format-3/metadata.seal", FIXTURES "/format-3/metadata");
	assert_acls_restored();
}

static void
only_the_supported_formats_load(void **state)
{
	(void)state;
	for (uint32_t format = 0; format <= SNAPSHOT_FORMAT + 1; format++) {
		struct packer packer = { .file = rewrite(&snapshot) };

		pack_number(&packer, SNAPSHOT_MAGIC, 8);
		pack_number(&packer, format, 4);
		pack_number(&packer, START, 8);
		assert_true(pack_finish(&packer));
		fclose(packer.file);
		assert_int_equal(load(NULL, reread(&snapshot)),
				 format < 2 || format > SNAPSHOT_FORMAT);
	}
}

static void
acls_are_restored_only_with_the_seal(void **state)
{
	(void)state;
	fill_acls();
	for (int i = 0; i < 2; i++) {
		save_snapshot();
		save_seal();
		assert_int_equal(restart(), 0);
		assert_acls_restored();
	}
	assert_int_equal(load(NULL, reread(&snapshot)), 0);
	insert_getattr("a");
	assert_int_equal(cached_acl_user("a", ACL_MASK_ACCESS), MISS);
}

static void
a_nas_without_acls_is_remembered(void **state)
{
	(void)state;
	fill();
	insert_acl_error("a", NFS3_OK, RPC_RESULT_PROG_UNAVAIL);
	save_snapshot();
	save_seal();
	assert_int_equal(restart(), 0);
	assert_int_equal(cached_acl_user("/sets", ACL_MASK_DEFAULT), NFS3ERR_NOTSUPP);
}

static void
without_its_own_seal_a_snapshot_needs_revalidation(void **state)
{
	(void)state;
	fill();
	save_snapshot();
	save_seal();
	save_snapshot();
	assert_int_equal(restart(), 0);
	assert_nothing_valid();
	assert_int_equal(load(NULL, reread(&snapshot)), 0);
	assert_nothing_valid();
	insert_getattr("a");
	assert_int_equal(cached_access("a"), MISS);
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
	assert_int_equal(cached_size("a"), MISS);
	assert_int_equal(cached_lookup("/sets", "absent"), MISS);
	assert_string_equal(cached_readlink("link"), "target");

	fill();
	save_snapshot();
	metacache_refresh(fixture.export, &sets, ++fixture.now);
	save_seal();
	assert_int_equal(restart(), 0);
	assert_nothing_valid();
}

static void
a_longer_ttl_forces_revalidation(void **state)
{
	(void)state;
	fixture_open(MIB, NO_TTL, NULL, 0);
	insert_lookup("/", "sets", "/sets");
	insert_lookup("/sets", "a", "a");
	save_snapshot();
	save_seal();
	assert_int_equal(restart(), 0);
	assert_int_equal(cached_size("a"), MISS);
	insert_getattr("a");
	assert_int_equal(cached_size("a"), 0);
}

static void
local_cookies_stay_valid_after_a_restart(void **state)
{
	uint64_t cookie = 0;

	(void)state;
	fill();
	do_create("/sets", "second");
	do_create("/sets", "third");
	assert_string_equal(cached_names("/sets", &cookie, 1), "made");
	do_remove("/sets", "made");
	save_snapshot();
	save_seal();
	assert_int_equal(restart(), 0);
	assert_string_equal(cached_names("/sets", &cookie, 9), "second third a link");
}

static void
every_truncation_and_a_flipped_bit_in_every_byte_are_noticed(void **state)
{
	struct test_saved_file *files[] = { &snapshot, &seal };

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
			assert_nothing_valid();
			files[i]->size = size;
			bytes[at] ^= 1U << at % 8;
			assert_int_equal(restart(), 1);
			assert_nothing_valid();
			bytes[at] ^= 1U << at % 8;
		}
	}
	assert_int_equal(restart(), 0);
	assert_restored();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		META_TEST(everything_survives_repeated_restarts),
		META_TEST(saved_access_does_not_pass_to_the_next_user_of_a_number),
		META_TEST(ten_thousand_different_acls_are_restored),
		META_TEST(format_2_loads),
		META_TEST(format_3_loads),
		META_TEST(only_the_supported_formats_load),
		META_TEST(acls_are_restored_only_with_the_seal),
		META_TEST(a_nas_without_acls_is_remembered),
		META_TEST(without_its_own_seal_a_snapshot_needs_revalidation),
		META_TEST(what_changed_before_the_seal_is_left_out),
		META_TEST(a_longer_ttl_forces_revalidation),
		META_TEST(local_cookies_stay_valid_after_a_restart),
		META_TEST(every_truncation_and_a_flipped_bit_in_every_byte_are_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
