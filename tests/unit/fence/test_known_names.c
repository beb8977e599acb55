/* Tests when a name counts as known. The scenarios cover what the replay stage does with it. */
#include "tests/unit/nfs/check.h"

#include <limits.h>
#include <stdio.h>

#include "nfs/listing.h"
#include "proxy/fence/known_names.h"

#define UNKNOWN NFS3ERR_IO
#define LATER (KNOWN_NAME_FRESH_TIME + MILLISECOND)

static struct known_names *names;
static int64_t now;
static fattr3 dir; /* as it is on the NAS */
static uint32_t uid;
static const nfs_fh3 dir_handle = { { 1, "d" } }, other_dir = { { 1, "o" } },
		     file_handle = { { 1, "f" } };
static const post_op_attr file_attributes = { TRUE,
					      { { NF3REG, .fileid = 7, .mtime = { 1, 1 } } } };

static int
set_up(void **unused)
{
	(void)unused;
	names = known_names_new();
	now = 10 * MINUTE;
	dir = (fattr3){ NF3DIR, .ctime = { 1000, 1 } };
	uid = 0;
	return 0;
}

static int
tear_down(void **unused)
{
	(void)unused;
	known_names_free(names);
	return 0;
}

static struct call
make_call(unsigned proc, const char *name)
{
	return (struct call){ .proc = &procs[proc],
			      .args.name = { dir_handle, (char *)name },
			      .caller.uid = uid };
}

static void
exchange(struct call call, struct reply *reply)
{
	known_names_begin_call(names, &call);
	now += 2;
	known_names_end_call(names, &call, reply, now - 1, now);
}

static struct reply
lookup_reply(void)
{
	return (struct reply){ .results.lookup.LOOKUP3res_u.resok = {
				       file_handle, file_attributes, { TRUE, { dir } } } };
}

static void
look_up(const char *name)
{
	struct reply reply = lookup_reply();

	exchange(make_call(NFS3_LOOKUP, name), &reply);
}

static void
get_dir_attributes(void)
{
	struct reply reply = { .results.getattr.GETATTR3res_u.resok = { dir } };

	exchange(make_call(NFS3_GETATTR, NULL), &reply);
}

static void
remove_name(const char *name, bool with_pre_op)
{
	struct reply reply = { 0 };
	wcc_data *wcc = &reply.results.remove.REMOVE3res_u.resok.dir_wcc;

	wcc->before = (pre_op_attr){ with_pre_op, { { dir.size, dir.mtime, dir.ctime } } };
	dir.ctime.seconds++;
	wcc->after = (post_op_attr){ TRUE, { dir } };
	exchange(make_call(NFS3_REMOVE, name), &reply);
}

/* The page has one name, and the next page begins at `cookie` + 1. */
static void
list_page(uint64_t cookie, const char *name, bool eof)
{
	struct listing_entry entry = { 7,          (char *)name,    (uint32_t)strlen(name),
				       cookie + 1, file_attributes, { TRUE, { file_handle } } };
	struct buffer *buffer = buffer_copy((char[1024]){ 0 }, 1024);
	struct call call = make_call(NFS3_READDIRPLUS, NULL);
	struct reply reply = { .results.listing.dir_attributes = { TRUE, { dir } } };
	struct listing_cursor cursor;

	listing_create(&cursor, buffer, true);
	assert_true(listing_add(&cursor, &entry));
	listing_finish(&cursor, eof, &reply.results.listing);
	call.args.readdirplus.cookie = cookie;
	exchange(call, &reply);
	buffer_release(buffer);
}

static nfsstat3
status_in(struct call call)
{
	struct known_name found;

	if (!known_names_find(names, &call, 0, now, &found))
		return UNKNOWN;
	assert_true(found.lookup.status != NFS3_OK ||
		    handle_matches(&found.lookup.handle, &file_handle));
	return found.lookup.status;
}

static nfsstat3
status_of(const char *name)
{
	return status_in(make_call(NFS3_REMOVE, name));
}

static nfsstat3
status_as_source(const char *name, nfs_fh3 to_dir)
{
	struct call call = make_call(NFS3_RENAME, name);

	call.args.rename.to = (diropargs3){ to_dir, "new" };
	return status_in(call);
}

static void
a_name_is_known_while_its_directory_shows_no_change(void **unused)
{
	(void)unused;
	look_up("a");
	assert_int_equal(status_of("a"), NFS3_OK);
	assert_int_equal(status_of("b"), UNKNOWN);
	now += LATER;
	assert_int_equal(status_of("a"), UNKNOWN);
	get_dir_attributes();
	assert_int_equal(status_of("a"), NFS3_OK);
	now += KNOWN_NAME_LIFETIME;
	get_dir_attributes();
	assert_int_equal(status_of("a"), UNKNOWN);

	look_up("a");
	now += LATER;
	dir.ctime.nseconds++;
	get_dir_attributes();
	assert_int_equal(status_of("a"), UNKNOWN);
}

static void
coarse_times_confirm_nothing(void **unused)
{
	(void)unused;
	dir.ctime.nseconds = 100 * MILLISECOND;
	list_page(0, "a", true);
	assert_int_equal(status_of("a"), NFS3_OK);
	assert_int_equal(status_of("b"), UNKNOWN);
	now += LATER;
	get_dir_attributes();
	assert_int_equal(status_of("a"), UNKNOWN);
}

static void
our_own_change_keeps_the_other_names_if_it_has_pre_op_attributes(void **unused)
{
	(void)unused;
	look_up("a");
	look_up("b");
	now += LATER;
	remove_name("a", true);
	assert_int_equal(status_of("a"), NFS3ERR_NOENT);
	assert_int_equal(status_of("b"), NFS3_OK);
	remove_name("c", false);
	assert_int_equal(status_of("b"), UNKNOWN);
}

static void
nothing_is_known_of_a_directory_that_another_host_is_changing(void **unused)
{
	(void)unused;
	look_up("a");
	dir.ctime.nseconds++;
	remove_name("a", true);
	look_up("b");
	assert_int_equal(status_of("b"), UNKNOWN);
	now += KNOWN_NAME_SHARED_TIME;
	look_up("b");
	assert_int_equal(status_of("b"), NFS3_OK);
}

static void
a_mutation_voids_the_replies_that_overlap_it(void **unused)
{
	struct call lookup = make_call(NFS3_LOOKUP, "a"), remove = make_call(NFS3_REMOVE, "a");
	struct reply old_reply = lookup_reply();
	int64_t sent_at;

	(void)unused;
	look_up("a");
	sent_at = ++now;
	known_names_begin_call(names, &remove);
	assert_int_equal(status_of("a"), UNKNOWN);
	known_names_end_call(names, &remove, NULL, sent_at, ++now);
	assert_int_equal(status_of("a"), UNKNOWN);
	known_names_end_call(names, &lookup, &old_reply, sent_at, ++now);
	assert_int_equal(status_of("a"), UNKNOWN);
}

static void
only_a_whole_listing_shows_that_a_name_is_absent(void **unused)
{
	(void)unused;
	list_page(0, "a", false);
	list_page(2, "c", true);
	assert_int_equal(status_of("c"), NFS3_OK);
	assert_int_equal(status_of("x"), UNKNOWN);
	list_page(1, "b", false);
	list_page(2, "c", true);
	assert_int_equal(status_of("x"), NFS3ERR_NOENT);
}

static void
a_long_name_in_a_listing_is_not_taken_for_absent(void **unused)
{
	char name[NAME_MAX + 2] = "";

	(void)unused;
	memset(name, 'n', NAME_MAX + 1);
	list_page(0, name, true);
	assert_int_equal(status_of("x"), NFS3ERR_NOENT);
	assert_int_equal(status_of(name), UNKNOWN);
}

static void
each_credential_has_to_see_a_name_itself(void **unused)
{
	(void)unused;
	list_page(0, "a", true);
	uid = 1001;
	assert_int_equal(status_of("a"), UNKNOWN);
	assert_int_equal(status_of("x"), UNKNOWN);
}

static void
the_nas_may_ignore_case(void **unused)
{
	(void)unused;
	list_page(0, "a", true);
	assert_int_equal(status_of("A"), UNKNOWN);
	assert_int_equal(status_of("\xc3\x89"), UNKNOWN);
	remove_name("A", true);
	assert_int_equal(status_of("a"), UNKNOWN);
	look_up("\xc3\xa9");
	remove_name("\xc3\x89", true);
	assert_int_equal(status_of("\xc3\xa9"), UNKNOWN);
}

static void
a_renames_source_must_have_been_seen_just_now(void **unused)
{
	struct call write = { .proc = &procs[NFS3_WRITE], .args.handle = file_handle };

	(void)unused;
	look_up("a");
	assert_int_equal(status_as_source("a", other_dir), NFS3_OK);
	exchange(write, NULL);
	assert_int_equal(status_as_source("a", other_dir), UNKNOWN);
	assert_int_equal(status_as_source("a", dir_handle), NFS3_OK);
	now += LATER;
	get_dir_attributes();
	assert_int_equal(status_as_source("a", dir_handle), UNKNOWN);
}

static void
a_name_that_has_made_room_is_not_taken_for_absent(void **unused)
{
	char name[16];

	(void)unused;
	list_page(0, "first", true);
	for (unsigned i = 0; i < KNOWN_NAMES_MAX; i++) {
		snprintf(name, sizeof(name), "%u", i);
		look_up(name);
	}
	assert_int_equal(status_of("first"), UNKNOWN);
	assert_int_equal(status_of("0"), NFS3_OK);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_name_is_known_while_its_directory_shows_no_change),
		TEST(coarse_times_confirm_nothing),
		TEST(our_own_change_keeps_the_other_names_if_it_has_pre_op_attributes),
		TEST(nothing_is_known_of_a_directory_that_another_host_is_changing),
		TEST(a_mutation_voids_the_replies_that_overlap_it),
		TEST(only_a_whole_listing_shows_that_a_name_is_absent),
		TEST(a_long_name_in_a_listing_is_not_taken_for_absent),
		TEST(each_credential_has_to_see_a_name_itself),
		TEST(the_nas_may_ignore_case),
		TEST(a_renames_source_must_have_been_seen_just_now),
		TEST(a_name_that_has_made_room_is_not_taken_for_absent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
