/* Tests the comparison and the stored layout of a file's version. */
#include "tests/unit/nfs/check.h"

#include "nfs/version.h"

static const fattr3 file = { .fileid = 0x0102030405060708,
			     .size = 0x090a0b0c0d0e0f10,
			     .mtime = { 0x11121314, 0x15161718 },
			     .ctime = { 0x191a1b1c, 0x1d1e1f20 } };

static void
the_packed_layout_is_fixed(void **state)
{
	unsigned char packed[VERSION_PACKED_SIZE];

	(void)state;
	assert_ptr_equal(version_pack(packed, &file), packed + sizeof(packed));
	for (size_t i = 0; i < sizeof(packed); i++)
		assert_int_equal(packed[i], i + 1);
}

static void
only_four_fields_make_the_version(void **state)
{
	fattr3 others[] = { file, file, file, file }, same = file;

	(void)state;
	others[0].fileid++;
	others[1].size++;
	others[2].mtime.nseconds++;
	others[3].ctime.seconds++;
	for (size_t i = 0; i < COUNT(others); i++)
		assert_false(version_same_data(&file, &others[i]));
	same.atime.seconds = same.mode = same.nlink = 1;
	assert_true(version_same_data(&file, &same));
}

static void
access_attributes_count_for_the_whole_file(void **state)
{
	fattr3 others[] = { file, file, file, file, file, file }, same = file;

	(void)state;
	others[0].size++;
	others[1].mode++;
	others[2].uid++;
	others[3].gid++;
	others[4].nlink++;
	others[5].type = NF3DIR;
	for (size_t i = 0; i < COUNT(others); i++)
		assert_false(version_equal(&file, &others[i]));
	same.atime.seconds = same.used = 1;
	assert_true(version_equal(&file, &same));
}

static void
absent_pre_op_attributes_match_nothing(void **state)
{
	pre_op_attr before = { FALSE, { { file.size, file.mtime, file.ctime } } };

	(void)state;
	assert_false(version_matches_pre_op(&file, NULL));
	assert_false(version_matches_pre_op(&file, &before));
	before.attributes_follow = TRUE;
	assert_true(version_matches_pre_op(&file, &before));
	before.pre_op_attr_u.attributes.size++;
	assert_false(version_matches_pre_op(&file, &before));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_packed_layout_is_fixed),
		cmocka_unit_test(only_four_fields_make_the_version),
		cmocka_unit_test(access_attributes_count_for_the_whole_file),
		cmocka_unit_test(absent_pre_op_attributes_match_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
