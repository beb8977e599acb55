#include "tests/unit/nfs/check.h"

#include "metacache/lineage.h"

static void
a_path_lies_within_its_ancestors(void **state)
{
	static const struct {
		const char *path, *top;
		unsigned depth;
		bool within;
	} rows[] = {
		{ "", "/", 0, true },
		{ "a", "", 1, true },
		{ "", "a", 0, false },
		{ "/a/b", "a/b", 2, true },
		{ "a/b/c", "a/b", 3, true },
		{ "a/b", "a/b/c", 2, false },
		{ "a/bc", "a/b", 2, false },
		{ "b/a", "a", 2, false },
		{ "1/2/3/4/5/6/7/8", "1/2/3/4/5/6/7/x", 8, false },
		{ "1/2/3/4/5/6/7/8/9", "1/2/3/4/5/6/7/8/x", 8, true }, /* too deep to tell */
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct lineage lineage = lineage_of_path(rows[i].path);

		if (lineage_depth(lineage) != rows[i].depth ||
		    lineage_within(lineage, lineage_of_path(rows[i].top)) != rows[i].within)
			fail_msg("\"%s\" in \"%s\"", rows[i].path, rows[i].top);
	}
}

static void
cuts_and_children_agree_with_paths(void **state)
{
	struct lineage ab = lineage_of_path("a/b");

	(void)state;
	assert_true(lineage_equal(lineage_of_child(lineage_of_path("a"), "bc", 1), ab));
	assert_true(lineage_equal(lineage_cut(lineage_of_path("a/b/c"), 2), ab));
	assert_true(lineage_equal(lineage_cut(ab, LINEAGE_DEPTH + 1), ab));
	assert_int_equal(lineage_depth(lineage_cut(ab, 0)), 0);
	assert_true(lineage_equal(lineage_of_child(LINEAGE_UNKNOWN, "a", 1), LINEAGE_UNKNOWN));
	assert_false(lineage_is_known(LINEAGE_UNKNOWN));
	assert_false(lineage_within(LINEAGE_UNKNOWN, lineage_of_path("a")));
}

static void
no_name_passes_for_the_root_or_the_unknown(void **state)
{
	(void)state;
	for (uint32_t name = 0; name < 500000; name++) {
		struct lineage child =
			lineage_of_child((struct lineage){ 0 }, (const char *)&name, sizeof(name));

		assert_true(lineage_is_known(child) && lineage_depth(child) == 1);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_lies_within_its_ancestors),
		cmocka_unit_test(cuts_and_children_agree_with_paths),
		cmocka_unit_test(no_name_passes_for_the_root_or_the_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
