/* Tests which calls a fence holds back, when it ends, and what a restart keeps of it. */
#include "tests/unit/nfs/check.h"

#include <sys/stat.h>

#include "proxy/fence/fences.h"

#define NOW (10 * SECOND)
#define BOOT 1
#define PAGE 4096

static char same[3 * PAGE], other[3 * PAGE];
static struct config_export config;
static struct export export = { .config = &config, .id = 7 };
static void *memory;
static struct write_state state;
static struct fences *fences;
static struct endpoints connection;

static void
start_run(void)
{
	state = write_state_open(memory, BOOT);
	fences = fences_new(&export, state.mutations, NULL, NOW);
}

static void
end_run(void)
{
	fences_free(fences);
	write_state_close(&state);
}

static int
set_up(void **unused)
{
	(void)unused;
	config.write_fence = CONFIG_FOREVER;
	memset(other, 'x', sizeof(other));
	address_parse(&connection.server, "127.0.0.11");
	memory = calloc(1, write_state_size());
	start_run();
	return 0;
}

static int
tear_down(void **unused)
{
	(void)unused;
	end_run();
	free(memory);
	return 0;
}

/* Returns a WRITE whose data is what `bytes` has at `offset`. */
static struct call
write_of(char *file, char *bytes, uint64_t offset, uint32_t count)
{
	return (struct call){ .proc = &procs[NFS3_WRITE],
			      .args.write = { .file = { { 1, file } },
					      .offset = offset,
					      .count = count,
					      .data = { count, bytes + offset % sizeof(same) } } };
}

static struct call
setattr_of(sattr3 attributes)
{
	return (struct call){ .proc = &procs[NFS3_SETATTR],
			      .args.setattr = { .object = { { 1, "f" } },
						.new_attributes = attributes } };
}

static struct call
resize(uint64_t size)
{
	return setattr_of((sattr3){ .size = { TRUE, { size } } });
}

static struct call
set_mode(uint32_t mode)
{
	return setattr_of((sattr3){ .mode = { TRUE, { mode } } });
}

static struct call
set_mtime_by(time_how how)
{
	return setattr_of((sattr3){ .mtime.set_it = how });
}

static struct call
name_call(unsigned proc, char *dir, char *name, char *target)
{
	struct call call = { .proc = &procs[proc], .args.handle = { { 1, "f" } } };

	*call_name(&call, 0) = (diropargs3){ { { 1, dir } }, name };
	if (target != NULL)
		*call_name(&call, 1) = (diropargs3){ { { 1, dir } }, target };
	return call;
}

static struct fence_subject
subject_of(const struct call *call, uint64_t id)
{
	return (struct fence_subject){ id, footprint_of(call), call, false };
}

static struct mutation_record *
send_copy(const struct call *call)
{
	struct fence_subject subject = subject_of(call, 1);
	struct mutation_record *record = fences_alloc_record(fences);

	assert_non_null(record);
	fences_publish_record(fences, record, &subject, &connection);
	return record;
}

static struct fence *
abandon(const struct call *call)
{
	return fences_add(fences, send_copy(call), call, NOW);
}

static bool
is_held(const struct call *call, uint64_t id, int64_t now)
{
	struct fence_subject subject = subject_of(call, id);

	return fences_must_wait(fences, &subject, now);
}

static void
a_pause_of_the_worker_does_not_restart_the_reported_wait(void **unused)
{
	const struct call write = write_of("f", same, 0, PAGE), truncation = resize(0);
	struct fence_report report;
	size_t count;

	(void)unused;
	abandon(&write);
	assert_true(is_held(&truncation, 2, NOW));
	assert_true(is_held(&truncation, 2, NOW + 2 * SECOND));
	assert_int_equal(fences_report(fences, &report, 1, &count, NOW + 2 * SECOND), 1);
	assert_int_equal(report.held_since, NOW);

	assert_true(is_held(&truncation, 3, NOW + 60 * SECOND));
	assert_int_equal(fences_report(fences, &report, 1, &count, NOW + 60 * SECOND), 1);
	assert_int_equal(report.held_since, NOW + 60 * SECOND);
}

static void
only_what_a_late_copy_could_undo_is_held(void **unused)
{
	const struct call write = write_of("f", same, 100, PAGE);
	const struct call move = name_call(NFS3_RENAME, "d", "old", "new");
	const struct call make = name_call(NFS3_MKDIR, "d", "new", NULL);
	const struct call remove = name_call(NFS3_REMOVE, "d", "old", NULL);
	const struct {
		const char *why;
		struct call abandoned, later;
		bool held;
	} rows[] = {
		{ "just before", write, write_of("f", other, 0, 100), false },
		{ "first byte", write, write_of("f", other, 0, 101), true },
		{ "last byte", write, write_of("f", other, PAGE + 99, 1), true },
		{ "just after", write, write_of("f", other, PAGE + 100, 1), false },
		{ "another file", write, write_of("g", other, 100, 100), false },
		{ "no bytes", write, write_of("f", other, 200, 0), false },
		{ "the same bytes", write, write, false },
		{ "an append with the last page", write, write_of("f", same, PAGE, 2 * PAGE),
		  false },
		{ "a change to the last page", write, write_of("f", other, PAGE, 2 * PAGE), true },
		{ "a truncation into it", write, resize(PAGE + 99), true },
		{ "a truncation after it", write, resize(PAGE + 100), false },
		{ "a chmod", write, set_mode(0600), false },
		{ "a set-user-ID bit", write, set_mode(S_ISUID | 0700), true },
		{ "a chosen mtime", write, set_mtime_by(SET_TO_CLIENT_TIME), true },
		{ "a touch", write, set_mtime_by(SET_TO_SERVER_TIME), false },
		{ "a rename", write, move, false },
		{ "within the new size", resize(200), write_of("f", other, 100, 100), false },
		{ "past the new size", resize(200), write_of("f", other, 100, 101), true },
		{ "the last offsets", resize(0), write_of("f", other, UINT64_MAX - 1, 9), true },
		{ "another size", resize(200), resize(300), true },
		{ "a write after a chmod", set_mode(0600), write, false },
		{ "another mode", set_mode(0600), set_mode(0644), true },
		{ "a write after utimes", set_mtime_by(SET_TO_CLIENT_TIME), write, true },
		{ "a write after a touch", set_mtime_by(SET_TO_SERVER_TIME), write, false },
		{ "the source", move, name_call(NFS3_MKDIR, "d", "old", NULL), true },
		{ "onto the source", move, name_call(NFS3_RENAME, "d", "new", "old"), true },
		{ "another case", move, name_call(NFS3_LINK, "d", "OLD", NULL), true },
		{ "the target", move, name_call(NFS3_REMOVE, "d", "new", NULL), false },
		{ "onto the target", move, name_call(NFS3_RENAME, "d", "next", "new"), false },
		{ "another directory", move, name_call(NFS3_MKDIR, "e", "old", NULL), false },
		{ "a removed name", remove, name_call(NFS3_CREATE, "d", "old", NULL), true },
		{ "names beyond ASCII", name_call(NFS3_REMOVE, "d", "模型", NULL),
		  name_call(NFS3_CREATE, "d", "权重", NULL), false },
		{ "a made name", make, name_call(NFS3_RMDIR, "d", "new", NULL), true },
		{ "a made name moves", make, name_call(NFS3_RENAME, "d", "new", "final"), false },
		{ "in another case", make, name_call(NFS3_RENAME, "d", "NEW", "final"), true },
		{ "an opened name moves", name_call(NFS3_CREATE, "d", "old", NULL), move, true },
		{ "a linked name moves", name_call(NFS3_LINK, "d", "old", NULL), move, true },
	};

	(void)unused;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct fence *fence = abandon(&rows[i].abandoned);

		if (is_held(&rows[i].later, 2, NOW + 1000 * MINUTE) != rows[i].held ||
		    is_held(&rows[i].later, 1, NOW))
			fail_msg("%s", rows[i].why);
		fences_handle_reply(fences, fence, true, NULL);
		assert_false(is_held(&rows[i].later, 2, NOW));
	}
}

static void
only_a_copy_that_tcp_never_acknowledged_expires(void **unused)
{
	const struct call first = resize(0), second = set_mode(0600);
	const int64_t closed = NOW + MINUTE;

	(void)unused;
	fences_connection_closed(fences, abandon(&first), false, closed);
	fences_connection_closed(fences, abandon(&second), true, closed);
	for (int run = 0; run < 2; run++) {
		assert_true(is_held(&first, 2, closed + 2 * MINUTE - 1));
		end_run();
		start_run();
	}
	assert_false(is_held(&first, 2, closed + 2 * MINUTE));
	assert_true(is_held(&second, 2, closed + 1000 * MINUTE));
}

/* While the connection is open, TCP could still deliver the copy. */
static void
write_fence_ends_a_fence_only_when_its_connection_closes(void **unused)
{
	const struct call call = resize(0);
	struct fence *fence = abandon(&call);

	(void)unused;
	config.write_fence = SECOND;
	assert_false(fences_needs_reset(fences, fence, NOW + SECOND - 1));
	assert_true(fences_needs_reset(fences, fence, NOW + SECOND));
	assert_true(is_held(&call, 2, NOW + SECOND));
	fences_connection_closed(fences, fence, true, NOW + SECOND);
	assert_false(is_held(&call, 2, NOW + SECOND));
}

static void
the_next_run_fences_what_was_in_flight_in_this_export_and_boot(void **unused)
{
	const struct call answered = set_mode(0600), in_flight = resize(0);

	(void)unused;
	fences_release_record(fences, send_copy(&answered));
	send_copy(&in_flight);
	end_run();
	export.id++;
	start_run();
	assert_false(fences_any_active(fences, NOW));
	end_run();
	export.id--;
	start_run();
	assert_true(is_held(&in_flight, 2, NOW));
	assert_false(is_held(&in_flight, 1, NOW) || is_held(&answered, 2, NOW));
	end_run();
	state = write_state_open(memory, BOOT + 1);
	fences = fences_new(&export, state.mutations, NULL, NOW);
	assert_false(fences_any_active(fences, NOW));
}

static void
copies_in_flight_leave_records_for_their_retries(void **unused)
{
	const struct call call = resize(0);
	struct mutation_record *records[8192];
	size_t count = 0;

	(void)unused;
	while ((records[count] = fences_alloc_record(fences)) != NULL)
		count++;
	assert_int_equal(count, COUNT(records) / 2);
	for (size_t i = 0; i < count; i++) {
		struct fence_subject subject = subject_of(&call, i + 1);

		fences_publish_record(fences, records[i], &subject, &connection);
		fences_add(fences, records[i], &call, NOW);
	}
	assert_non_null(fences_alloc_record(fences));
}

static void
a_name_that_was_renamed_away_stays_fenced_until_it_is_cleaned_up(void **unused)
{
	const struct call make = name_call(NFS3_MKDIR, "d", "new", NULL);
	const struct call move = name_call(NFS3_RENAME, "d", "new", "final");
	const struct call remove = name_call(NFS3_RMDIR, "d", "new", NULL);
	const nfs_fh3 real = { { 1, "r" } }, extra = { { 1, "x" } };
	const struct fence_subject rename = subject_of(&move, 2);
	struct fence *fence = abandon(&make);
	const struct fence_subject own_removal = { 4, footprint_of(&remove), &remove, true };
	struct fence_cleanup cleanup;
	struct fence_group group;
	struct handle moved;

	(void)unused;
	handle_set(&moved, &real);
	assert_false(is_held(&make, 3, NOW));
	fences_record_rename(fences, &rename, &moved);
	assert_false(is_held(&move, 2, NOW) || fences_take_cleanup(fences, &cleanup, NOW));
	assert_true(is_held(&make, 3, NOW) && is_held(&move, 3, NOW) && is_held(&remove, 3, NOW));
	fences_handle_reply(fences, fence, true, &extra);
	assert_true(fences_take_cleanup(fences, &cleanup, NOW));
	assert_int_equal(cleanup.new_handle_hash, handle_hash(&extra));
	assert_true(is_held(&remove, 3, NOW));
	assert_false(fences_must_wait(fences, &own_removal, NOW) ||
		     fences_take_cleanup(fences, &cleanup, NOW));

	end_run();
	start_run();
	assert_true(fences_next_group(fences, &group, NOW));
	free(group.objects);
	fences_end_group(fences, group.id);
	assert_true(fences_take_cleanup(fences, &cleanup, NOW));
	assert_string_equal(cleanup.creation.name, "new");
	assert_int_equal(cleanup.creation.moved_handle_hash, handle_hash(&real));
	assert_true(is_held(&make, 3, NOW));
	fences_finish_cleanup(fences, cleanup.fence);
	assert_false(fences_any_active(fences, NOW));
}

/* A cleanup would look up the truncated name, which is another file's. */
static void
a_rename_waits_if_the_created_name_is_too_long_to_record(void **unused)
{
	char name[NAME_MAX + 2] = "";
	const struct call make = name_call(NFS3_MKDIR, "d", name, NULL);
	const struct call move = name_call(NFS3_RENAME, "d", name, "final");

	(void)unused;
	memset(name, 'n', NAME_MAX);
	abandon(&make);
	assert_false(is_held(&move, 2, NOW));
	memset(name, 'm', NAME_MAX + 1);
	abandon(&make);
	assert_true(is_held(&move, 2, NOW));
}

static void
a_name_is_cleaned_up_only_once_no_copy_can_recreate_it(void **unused)
{
	const struct call make = name_call(NFS3_MKDIR, "d", "new", NULL);
	const struct call move = name_call(NFS3_RENAME, "d", "new", "final");
	const struct fence_subject rename = subject_of(&move, 2);
	struct fence *first = abandon(&make), *second = abandon(&make);
	struct fence_cleanup cleanup;

	(void)unused;
	fences_record_rename(fences, &rename, &(struct handle){ 1, "r" });
	fences_handle_reply(fences, first, true, &(nfs_fh3){ { 1, "x" } });
	assert_false(fences_take_cleanup(fences, &cleanup, NOW));
	fences_handle_reply(fences, second, false, NULL);
	assert_true(fences_take_cleanup(fences, &cleanup, NOW));
}

static void
another_nas_with_the_same_fsid_and_handles_shares_no_fence(void **unused)
{
	struct export twin = { .config = &config, .id = 8, .identified = true };
	const struct call make = name_call(NFS3_MKDIR, "d", "new", NULL);
	const struct call move = name_call(NFS3_RENAME, "d", "new", "final");
	const struct call remove = name_call(NFS3_RMDIR, "d", "new", NULL);
	const struct fence_subject rename = subject_of(&move, 2), removal = subject_of(&remove, 3);
	struct fences *theirs = fences_new(&twin, state.mutations, fences, NOW);
	struct fence *fence = abandon(&make);

	(void)unused;
	export.identified = true;
	assert_false(fences_must_wait(theirs, &removal, NOW) ||
		     fences_must_wait(theirs, &rename, NOW));
	fences_record_rename(theirs, &rename, &(struct handle){ 1, "r" });
	fences_handle_reply(fences, fence, true, &(nfs_fh3){ { 1, "x" } });
	assert_false(fences_any_active(fences, NOW));
	fences_free(theirs);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_what_a_late_copy_could_undo_is_held),
		TEST(a_pause_of_the_worker_does_not_restart_the_reported_wait),
		TEST(only_a_copy_that_tcp_never_acknowledged_expires),
		TEST(write_fence_ends_a_fence_only_when_its_connection_closes),
		TEST(the_next_run_fences_what_was_in_flight_in_this_export_and_boot),
		TEST(copies_in_flight_leave_records_for_their_retries),
		TEST(a_rename_waits_if_the_created_name_is_too_long_to_record),
		TEST(a_name_is_cleaned_up_only_once_no_copy_can_recreate_it),
		TEST(another_nas_with_the_same_fsid_and_handles_shares_no_fence),
		TEST(a_name_that_was_renamed_away_stays_fenced_until_it_is_cleaned_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
