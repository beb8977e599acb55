/* Tests the description of what a call may change. */
#include "tests/unit/nfs/check.h"

#include <sys/stat.h>

#include "nfs/changes.h"

static const nfs_fh3 here = { { 4, (char *)"here" } }, there = { { 5, (char *)"there" } };

static struct call
make_call(unsigned proc)
{
	struct call call;

	memset(&call, 0, sizeof(call));
	call.proc = &procs[proc];
	call.args.handle = here;
	return call;
}

static void
exactly_the_mutations_change_something(void **state)
{
	(void)state;
	for (unsigned i = 0; i < PROC_FILE_COUNT; i++)
		assert_int_equal(procs[i].change != CHANGE_NONE, proc_mutates(&procs[i]));
}

static void
a_write_covers_its_bytes_and_does_not_wrap(void **state)
{
	struct call call = make_call(NFS3_WRITE);
	struct changes changes;

	(void)state;
	call.args.write.offset = 100;
	call.args.write.count = 20;
	changes = changes_of(&call);
	assert_int_equal(changes.data.first, 100);
	assert_int_equal(changes.data.end, 120);
	assert_int_equal(changes.sets, 0);
	assert_int_equal(changes.touches, ATTRIBUTE_MTIME | ATTRIBUTE_SETID);
	call.args.write.offset = UINT64_MAX - 5;
	assert_int_equal(changes_of(&call).data.end, UINT64_MAX);
}

static void
set_attributes_are_told_from_side_effects(void **state)
{
	struct call call = make_call(NFS3_SETATTR);
	sattr3 *attributes = &call.args.setattr.new_attributes;
	struct changes changes;

	(void)state;
	attributes->size = (set_size3){ TRUE, { 7 } };
	attributes->atime.set_it = SET_TO_CLIENT_TIME;
	changes = changes_of(&call);
	assert_int_equal(changes.data.first, 7);
	assert_int_equal(changes.data.end, UINT64_MAX);
	assert_int_equal(changes.sets, ATTRIBUTE_ATIME);
	assert_int_equal(changes.touches, ATTRIBUTE_ATIME | ATTRIBUTE_MTIME | ATTRIBUTE_SETID);
	*attributes = (sattr3){ .mode = { TRUE, { S_ISGID } } };
	assert_int_equal(changes_of(&call).sets, ATTRIBUTE_PERMISSIONS | ATTRIBUTE_SETID);
}

static void
a_rename_within_a_directory_counts_it_once(void **state)
{
	struct call call = make_call(NFS3_RENAME);

	(void)state;
	call.args.rename.to.dir = here;
	assert_null(changes_of(&call).other_dir);
	assert_ptr_equal(changes_of(&call).removed_name, &call.args.rename.from);
	assert_ptr_equal(changes_of(&call).added_name, &call.args.rename.to);
	call.args.rename.to.dir = there;
	assert_ptr_equal(changes_of(&call).other_dir, &call.args.rename.to.dir);
}

static void
a_link_changes_its_file_and_its_directory(void **state)
{
	struct call call = make_call(NFS3_LINK);

	(void)state;
	call.args.link.link.dir = there;
	assert_ptr_equal(changes_of(&call).other_dir, &call.args.link.link.dir);
	assert_ptr_equal(changes_of(&call).added_name, &call.args.link.link);
	assert_null(changes_of(&call).removed_name);
}

static void
only_an_unchecked_create_reaches_an_existing_file(void **state)
{
	struct call call = make_call(NFS3_CREATE), make_dir = make_call(NFS3_MKDIR);
	createhow3 *how = &call.args.create.how;

	(void)state;
	how->mode = UNCHECKED;
	assert_true(changes_of(&call).may_find_file);
	assert_false(changes_of(&call).may_truncate);
	how->createhow3_u.obj_attributes.size.set_it = TRUE;
	assert_true(changes_of(&call).may_truncate);
	how->mode = GUARDED;
	assert_false(changes_of(&call).may_find_file);
	assert_false(changes_of(&call).may_truncate);
	assert_false(changes_of(&make_dir).may_find_file);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exactly_the_mutations_change_something),
		cmocka_unit_test(a_write_covers_its_bytes_and_does_not_wrap),
		cmocka_unit_test(set_attributes_are_told_from_side_effects),
		cmocka_unit_test(a_rename_within_a_directory_counts_it_once),
		cmocka_unit_test(a_link_changes_its_file_and_its_directory),
		cmocka_unit_test(only_an_unchecked_create_reaches_an_existing_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
