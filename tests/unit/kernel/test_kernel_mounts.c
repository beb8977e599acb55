/* Tests how the mount table and the kernel's list of NFS superblocks are joined. */
#include "tests/unit/nfs/check.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "proxy/kernel/kernel_mounts.h"
#include "proxy/lib/clock.h"

#define OURS " - nfs localhost:/data rw,vers=3,port=294,addr=127.0.0.1"

static const char volumes[] =
	"NV SERVER   PORT DEV          FSID                              FSC\n"
	"v3 7f000001  126 0:52         9e3779b97f4a7c12:0                no\n"
	"v4 c6120102  801 0:60         1:2                               no\n"
	"v3 7f000001  126 0:300        8:0                               no\n";

/* A `text` of NULL gives the path of no file. */
static int
open_text(const char *text, char path[32])
{
	int fd = text != NULL ? memfd_create("text", MFD_CLOEXEC) : -1;

	if (text != NULL)
		assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	snprintf(path, 32, "/proc/self/fd/%d", fd);
	return fd;
}

static bool
read_texts(struct kernel_mounts *list, const char *table_text, const char *volumes_text)
{
	char table_path[32], volumes_path[32];
	int fds[] = { open_text(table_text, table_path), open_text(volumes_text, volumes_path) };
	bool ok = kernel_mounts_read(list, (struct kernel_listener){ 294, RPCBIND_NO }, table_path,
				     volumes_path);

	for (size_t i = 0; i < COUNT(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	return ok;
}

static void
our_mounts_are_grouped_by_superblock(void **state)
{
	struct kernel_mounts list = { 0 };

	(void)state;
	assert_true(
		read_texts(&list,
			   "2 1 0:52 / /a rw" OURS "\n"
			   "3 1 0:300 / /b rw" OURS "\n"
			   "4 1 0:61 / /direct rw - nfs nas:/data rw,acregmax=99,addr=198.18.1.2\n"
			   "5 1 0:52 /sub /c rw" OURS "\n",
			   volumes));
	assert_int_equal(list.count, 3);
	for (size_t i = 0; i < 2; i++) {
		assert_int_equal(list.mounts[i].device, makedev(0, 52));
		assert_int_equal(list.mounts[i].fsid, UINT64_C(0x9e3779b97f4a7c12));
	}
	assert_string_equal(list.mounts[2].point, "/b");
	assert_int_equal(list.mounts[2].fsid, 8);
	assert_int_equal(list.timeout, MINUTE);
	kernel_mounts_clear(&list);
}

static void
the_timeout_is_the_longest_of_any_mount(void **state)
{
	struct kernel_mounts list = { 0 };

	(void)state;
	assert_true(read_texts(
		&list, "2 1 0:52 / /a rw" OURS ",acregmin=1,acregmax=1,acdirmin=1,acdirmax=2\n",
		volumes));
	assert_int_equal(list.timeout, 2 * SECOND);
	assert_true(read_texts(
		&list, "2 1 0:52 / /a rw" OURS ",acregmax=3600\n3 1 0:300 / /b rw" OURS "\n",
		volumes));
	assert_int_equal(list.timeout, HOUR);
	kernel_mounts_clear(&list);
}

static void
a_failed_reading_changes_nothing(void **state)
{
	struct kernel_mounts list = { 0 };

	(void)state;
	assert_true(read_texts(&list, "2 1 0:52 / /a rw" OURS "\n", volumes));
	assert_false(read_texts(&list, NULL, volumes));
	assert_false(read_texts(&list, "3 1 0:300 / /b rw" OURS "\n", NULL));
	assert_string_equal(list.mounts[0].point, "/a");

	/* A kernel without an NFS client has no list of superblocks. */
	assert_true(read_texts(&list, "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n", NULL));
	assert_int_equal(list.count, 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(our_mounts_are_grouped_by_superblock),
		cmocka_unit_test(the_timeout_is_the_longest_of_any_mount),
		cmocka_unit_test(a_failed_reading_changes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
