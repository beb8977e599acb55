/* Tests how FSINFO becomes limits, and the tables that keep them. */
#include "tests/unit/nfs/check.h"

#include "proxy/router/transfer_sizes.h"

#define KIB 1024U

static void
assert_limits(struct transfer_limits limits, uint32_t read, uint32_t write, uint32_t listing)
{
	assert_int_equal(limits.read, read);
	assert_int_equal(limits.write, write);
	assert_int_equal(limits.listing, listing);
}

static struct transfer_limits
stated(uint32_t rtmax, uint32_t wtmax, uint32_t dtpref)
{
	return transfer_limits_from_fsinfo(
		&(FSINFO3resok){ .rtmax = rtmax, .wtmax = wtmax, .dtpref = dtpref });
}

static void
any_stated_size_gives_a_usable_limit(void **state)
{
	(void)state;
	assert_limits(stated(64 * KIB, 32 * KIB, 8 * KIB), 64 * KIB, 32 * KIB, 8 * KIB);
	assert_limits(stated(64 * KIB, 0, 0), 64 * KIB, WIRE_MAX_DATA, 64 * KIB);
	assert_limits(stated(UINT32_MAX, 65535, 1), WIRE_MAX_DATA, 60 * KIB, 4 * KIB);
}

static void
each_file_system_keeps_its_smallest_limits(void **state)
{
	struct transfer_sizes *sizes = transfer_sizes_new();
	fs_key first = fs_key_of_fsid(0), second = fs_key_of_fsid(1);
	struct transfer_limits found;

	(void)state;
	assert_false(transfer_sizes_find(sizes, first, &found));
	assert_limits(found, 8 * KIB, 8 * KIB, 8 * KIB);
	transfer_sizes_add(sizes, first, 1, stated(64 * KIB, 0, 0));
	transfer_sizes_add(sizes, first, 2, stated(0, 32 * KIB, 0));
	transfer_sizes_add(sizes, second, 1, stated(0, 0, 16 * KIB));
	assert_int_equal(transfer_sizes_find(sizes, first, &found),
			 node_set_of(1) | node_set_of(2));
	assert_limits(found, 64 * KIB, 32 * KIB, 64 * KIB);
	assert_true(transfer_sizes_find(sizes, second, &found));
	assert_limits(found, WIRE_MAX_DATA, WIRE_MAX_DATA, 16 * KIB);
	transfer_sizes_free(sizes);
}

static void
full_tables_forget_but_never_confuse(void **state)
{
	struct transfer_sizes *sizes = transfer_sizes_new();
	uint32_t number, remembered = 0;
	nfs_fh3 handle = { { sizeof(number), (char *)&number } };
	struct transfer_limits found;

	(void)state;
	for (number = 0; number < 30000; number++) {
		transfer_sizes_set_fs(sizes, &handle, fs_key_of_fsid(number));
		transfer_sizes_add(sizes, fs_key_of_fsid(number), 1,
				   stated((number % 256 + 1) * 4 * KIB, 0, 0));
	}
	for (number = 0; number < 30000; number++) {
		if (transfer_sizes_find(sizes, transfer_sizes_find_fs(sizes, &handle), &found)) {
			assert_int_equal(found.read, (number % 256 + 1) * 4 * KIB);
			remembered++;
		}
	}
	assert_in_range(remembered, 2000, 29999);
	transfer_sizes_free(sizes);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_stated_size_gives_a_usable_limit),
		cmocka_unit_test(each_file_system_keeps_its_smallest_limits),
		cmocka_unit_test(full_tables_forget_but_never_confuse),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
