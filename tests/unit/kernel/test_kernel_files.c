/* Tests which files are queued for the kernel to revalidate, and the bounds on that work. */
#include "tests/unit/nfs/check.h"

#include "proxy/kernel/kernel_files.h"

#define TIMEOUT 1000
#define MAX_COUNT 500

static struct kernel_files_limits limits;
static struct kernel_files *files;

static int
set_up(void **state)
{
	(void)state;
	limits = (struct kernel_files_limits){ .max_count = MAX_COUNT, .timeout = TIMEOUT };
	files = kernel_files_new(&limits);
	return 0;
}

static int
tear_down(void **state)
{
	(void)state;
	kernel_files_free(files);
	assert_int_equal(limits.count, 0);
	return 0;
}

/* A file's number is both its handle and its file id. */
static void
add(uint32_t number, int64_t called_at, int64_t now)
{
	kernel_files_add(files, &(nfs_fh3){ { sizeof(number), (char *)&number } },
			 &(fattr3){ .type = NF3REG, .fsid = 7, .fileid = number }, NULL, called_at,
			 now);
}

static bool
change(uint32_t number, int64_t now)
{
	return kernel_files_queue(files, &(nfs_fh3){ { sizeof(number), (char *)&number } }, now);
}

static bool
is_odd(void *context, const nfs_fh3 *handle)
{
	uint32_t number;

	(void)context;
	memcpy(&number, handle->data.data_val, sizeof(number));
	return number % 2 == 1;
}

static void
change_odd_files(int64_t now)
{
	kernel_files_begin_tree(files, now);
	for (unsigned shard = 0; shard < KERNEL_FILES_SHARDS; shard++)
		kernel_files_queue_tree(files, shard, is_odd, NULL, now);
}

/* Does what the helper and the kernel do with a queue. Returns a bit for each file's number. */
static uint64_t
revalidate(enum kernel_queue queue, int64_t now)
{
	struct kernel_file taken[64];
	size_t count = kernel_files_take(files, queue, now, taken, COUNT(taken));
	uint64_t numbers = 0;

	for (size_t i = 0; i < count; i++) {
		assert_int_equal(taken[i].fsid, 7);
		assert_int_equal(numbers >> taken[i].fileid & 1, 0);
		numbers |= UINT64_C(1) << taken[i].fileid;
		add((uint32_t)taken[i].fileid, now + 1, now + 1);
		kernel_files_finish(files, &taken[i], false, now + 1);
	}
	return numbers;
}

static void
only_trusted_files_are_queued_and_each_once(void **state)
{
	(void)state;
	add(1, 10, 10);
	add(2, 500, 500);
	add(3, 500, 500);
	kernel_files_expire(files, 11 + TIMEOUT);
	assert_false(change(1, 1100));
	assert_false(change(4, 1100));
	for (int64_t now = 1100; now < 1200; now++)
		assert_true(change(2, now));
	assert_int_equal(kernel_files_queued(files), 1);
	assert_int_equal(revalidate(KERNEL_QUEUE_CHANGED, 1099), 0);
	assert_int_equal(revalidate(KERNEL_QUEUE_CHANGED, 1200), 1 << 2);
	assert_int_equal(kernel_files_queued(files), 0);
}

static void
a_named_file_leaves_the_queue_of_trees(void **state)
{
	(void)state;
	for (uint32_t number = 0; number < 8; number++)
		add(number, 10, 10);
	change_odd_files(20);
	change(3, 30);
	assert_int_equal(revalidate(KERNEL_QUEUE_CHANGED, 40), 1 << 3);
	assert_int_equal(revalidate(KERNEL_QUEUE_TREES, 40), 1 << 1 | 1 << 5 | 1 << 7);
}

static void
a_reply_that_a_change_has_overtaken_is_queued(void **state)
{
	(void)state;
	assert_false(change(1, 20));
	add(1, 10, 30);
	add(2, 10, 30);
	assert_int_equal(revalidate(KERNEL_QUEUE_CHANGED, 40), 1 << 1);
	change_odd_files(50);
	add(3, 45, 60);
	add(5, 55, 60);
	assert_int_equal(revalidate(KERNEL_QUEUE_TREES, 70), 1 << 1 | 1 << 3);
}

static void
a_file_is_queued_again_if_it_changes_or_fails_meanwhile(void **state)
{
	struct kernel_file taken;

	(void)state;
	add(1, 10, 10);
	change(1, 20);
	assert_int_equal(kernel_files_take(files, KERNEL_QUEUE_CHANGED, 20, &taken, 1), 1);
	change(1, 30);
	kernel_files_finish(files, &taken, false, 40);
	assert_int_equal(kernel_files_take(files, KERNEL_QUEUE_CHANGED, 40, &taken, 1), 1);
	kernel_files_finish(files, &taken, true, 50);
	assert_int_equal(kernel_files_queued(files), 1);
	kernel_files_expire(files, 11 + TIMEOUT);
	assert_int_equal(kernel_files_queued(files), 0);
}

static void
a_file_that_keeps_changing_is_followed_only_while_it_is_used(void **state)
{
	int64_t now = 10;

	(void)state;
	add(1, now, now);
	for (now += 100; now <= 10 + TIMEOUT; now += 100) {
		change(1, now);
		assert_int_equal(revalidate(KERNEL_QUEUE_CHANGED, now), 1 << 1);
	}
	change(1, now);
	assert_int_equal(kernel_files_queued(files), 0);
	add(1, now + 10, now + 10);
	change(1, now + 20);
	assert_int_equal(kernel_files_queued(files), 1);
}

static void
a_full_table_makes_room_and_says_so(void **state)
{
	const uint32_t added = 10 * MAX_COUNT;

	(void)state;
	assert_false(kernel_files_incomplete(files, 10));
	for (uint32_t number = 0; number < added; number++) {
		add(number, 10, 10);
		assert_true(change(number, 10));
	}
	assert_in_range(limits.count, MAX_COUNT, MAX_COUNT + KERNEL_FILES_SHARDS);
	assert_int_equal(limits.evicted, added - limits.count);
	assert_int_equal(kernel_files_queued(files), limits.count);
	assert_true(kernel_files_incomplete(files, 10 + TIMEOUT));
	assert_false(kernel_files_incomplete(files, 11 + TIMEOUT));
}

static void
the_last_user_but_root_is_kept(void **state)
{
	const struct credential root = { 0 },
				reader = { .uid = 5, .group_count = 1, .groups = { 8 } };
	const fattr3 attributes = { .type = NF3REG, .uid = 3 };
	char data[] = "handle";
	const nfs_fh3 handle = { { sizeof(data), data } };
	struct credential user = { 0 };

	(void)state;
	kernel_files_add(files, &handle, &attributes, &root, 10, 10);
	assert_false(kernel_files_find_user(files, &handle, &user));
	kernel_files_add(files, &handle, &attributes, NULL, 20, 20);
	assert_true(kernel_files_find_user(files, &handle, &user));
	assert_int_equal(user.uid, attributes.uid);
	kernel_files_add(files, &handle, &attributes, &reader, 30, 30);
	kernel_files_add(files, &handle, &attributes, &root, 40, 40);
	kernel_files_add(files, &handle, &attributes, NULL, 50, 50);
	assert_true(kernel_files_find_user(files, &handle, &user));
	assert_true(credential_equal(&user, &reader));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_trusted_files_are_queued_and_each_once),
		TEST(a_named_file_leaves_the_queue_of_trees),
		TEST(a_reply_that_a_change_has_overtaken_is_queued),
		TEST(a_file_is_queued_again_if_it_changes_or_fails_meanwhile),
		TEST(a_file_that_keeps_changing_is_followed_only_while_it_is_used),
		TEST(a_full_table_makes_room_and_says_so),
		TEST(the_last_user_but_root_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
