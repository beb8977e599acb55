/* These tests check whether capacity_check() lets a dataset in, and which limit it names if not. */
#include "tests/unit/nfs/check.h"

#include "proxy/blocks/capacity.h"

#define MIB (UINT64_C(1) << 20)
#define MEMORY (100 * MIB)

enum {
	QUOTA, /* an account with a quota of 50 MiB */
	IN_MEMORY,
	ON_DISK,
	PLAIN,
};

static void
a_capacity_error_names_the_limiting_setting(void **state)
{
	static const struct {
		const char *why;
		uint64_t disk;
		struct cache_usage wanted[BLOCKS_MAX_ACCOUNTS], pinned[BLOCKS_MAX_ACCOUNTS];
		const char *setting; /* NULL if the dataset fits */
	} rows[] = {
		{ "in memory", 0, { [PLAIN] = { 10, 99 * MIB } }, { { 0 } }, NULL },
		{ "all of memory", 0, { [PLAIN] = { 10, MEMORY } }, { { 0 } }, "block_memory" },
		{ "small files", 0, { [PLAIN] = { 50000, 90 * MIB } }, { { 0 } }, "block_memory" },
		{ "beside a pin",
		  0,
		  { [PLAIN] = { 1, 60 * MIB } },
		  { { 1, 40 * MIB } },
		  "block_memory" },
		{ "nothing, beside too much", 0, { { 0 } }, { { 1, 400 * MIB } }, NULL },
		{ "on disk", 1000 * MIB, { [PLAIN] = { 10, 890 * MIB } }, { { 0 } }, NULL },
		{ "too much for the disks",
		  1000 * MIB,
		  { [PLAIN] = { 10, 900 * MIB } },
		  { { 0 } },
		  "dirs" },
		{ "beside a pin on disk",
		  1000 * MIB,
		  { [PLAIN] = { 1, 500 * MIB } },
		  { [ON_DISK] = { 1, 400 * MIB } },
		  "dirs" },
		{ "a large index", 1000 * MIB, { [PLAIN] = { 430000, MIB } }, { { 0 } }, NULL },
		{ "too large an index",
		  1000 * MIB,
		  { [PLAIN] = { 450000, MIB } },
		  { { 0 } },
		  "block_memory" },
		{ "kept off the disks",
		  1000 * MIB,
		  { [IN_MEMORY] = { 1, MEMORY } },
		  { { 0 } },
		  "block_memory" },
		{ "no disk", 0, { [ON_DISK] = { 1, 1 } }, { { 0 } }, "dirs" },
		{ "a whole quota", 0, { [QUOTA] = { 1, 50 * MIB } }, { { 0 } }, NULL },
		{ "over a quota",
		  0,
		  { [QUOTA] = { 1, 50 * MIB } },
		  { [QUOTA] = { 1, 1 } },
		  "quota" },
	};
	static const char rule[] = "sets";
	struct block_index *index = index_new(MEMORY, NULL);

	(void)state;
	index->accounts[QUOTA].quota = 50 * MIB;
	index->accounts[QUOTA].rule = rule;
	index->accounts[IN_MEMORY].tier = TIER_MEMORY;
	index->accounts[ON_DISK].tier = TIER_DISK;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct capacity_error error;
		bool fits = capacity_check(index, rows[i].disk, "dirs", rows[i].wanted,
					   rows[i].pinned, &error);

		if (fits != (rows[i].setting == NULL))
			fail_msg("%s", rows[i].why);
		if (rows[i].setting == NULL)
			continue;
		assert_string_equal(error.setting, rows[i].setting);
		assert_true(error.needed + error.pinned > error.limit);
		assert_ptr_equal(error.rule, rows[i].wanted[QUOTA].files > 0 ? rule : NULL);
	}
	index_free(index);
}

int
main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_capacity_error_names_the_limiting_setting) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
