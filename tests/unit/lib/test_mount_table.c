/* Tests the parsing of /proc/self/mountinfo. */
#include "tests/unit/nfs/check.h"

#include <errno.h>
#include <unistd.h>

#include "proxy/lib/mount_table.h"

static void
open_text(struct mount_table *table, const char *text)
{
	char path[32];
	int fds[2];

	assert_int_equal(pipe(fds), 0);
	assert_int_equal(write(fds[1], text, strlen(text)), strlen(text));
	close(fds[1]);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fds[0]);
	assert_true(mount_table_open(table, path));
	close(fds[0]);
}

static void
fields_are_split_and_unescaped(void **state)
{
	struct mount_table table;
	const struct mntent *mount;

	(void)state;
	open_text(&table, "2 1 0:52 /x /a\\040-\\040b\\134 ro,noatime shared:1 master:2 - nfs "
			  "localhost:/my\\011data rw,port=294\n");
	assert_non_null(mount = mount_table_next(&table));
	assert_string_equal(table.device, "0:52");
	assert_string_equal(mount->mnt_dir, "/a - b\\");
	assert_string_equal(mount->mnt_type, "nfs");
	assert_string_equal(mount->mnt_fsname, "localhost:/my\tdata");
	assert_string_equal(mount->mnt_opts, "ro,noatime,rw,port=294");
	assert_null(mount_table_next(&table));
	mount_table_close(&table);
}

static void
malformed_lines_are_skipped(void **state)
{
	struct mount_table table;
	const struct mntent *mount;

	(void)state;
	open_text(&table, "\n"
			  "1 0 8:1 / / rw\n"
			  "2 - nfs a b\n"
			  "3 1 0:3 / /c rw - nfs\n"
			  "4 1 0:4 / /no-source rw - tmpfs  rw");
	assert_non_null(mount = mount_table_next(&table));
	assert_string_equal(mount->mnt_dir, "/no-source");
	assert_string_equal(mount->mnt_fsname, "");
	assert_null(mount_table_next(&table));
	mount_table_close(&table);
}

static void
the_kernels_table_lists_proc(void **state)
{
	struct mount_table table;
	const struct mntent *mount;
	bool found = false;

	(void)state;
	assert_true(mount_table_open(&table, MOUNT_TABLE_PATH));
	while ((mount = mount_table_next(&table)) != NULL)
		found |= strcmp(mount->mnt_dir, "/proc") == 0;
	mount_table_close(&table);
	assert_true(found);
}

static void
a_missing_file_sets_errno(void **state)
{
	struct mount_table table;

	(void)state;
	assert_false(mount_table_open(&table, "/proc/self/no-such-file"));
	assert_int_equal(errno, ENOENT);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_are_split_and_unescaped),
		cmocka_unit_test(malformed_lines_are_skipped),
		cmocka_unit_test(the_kernels_table_lists_proc),
		cmocka_unit_test(a_missing_file_sets_errno),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
