#include "tests/unit/nfs/check.h"

#include "nfs/path.h"

#define REFUSED "(refused)"

static void
paths_become_normal(void **state)
{
	static const char *const rows[][2] = {
		{ "", "" },
		{ "///", "" },
		{ "/a//b/", "a/b" },
		{ "./a/./b/.", "a/b" },
		{ "/a/b/../c", "a/c" },
		{ "a/..", "" },
		{ "a/../b", "b" },
		{ ".../..a", ".../..a" },
		{ "/..", REFUSED },
		{ "a/../../a", REFUSED },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		char *path = strdup(rows[i][0]);

		assert_string_equal(path_normalize(path) ? path : REFUSED, rows[i][1]);
		free(path);
	}
}

static void
below_goes_by_whole_names(void **state)
{
	static const char *const rows[][3] = {
		{ "data", "/data", "" },         { "/data/a/b", "data", "a/b" }, { "a", "/", "a" },
		{ "database", "data", REFUSED }, { "data", "data/a", REFUSED },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		const char *rest = path_below(rows[i][0], rows[i][1]);

		assert_string_equal(rest != NULL ? rest : REFUSED, rows[i][2]);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_become_normal),
		cmocka_unit_test(below_goes_by_whole_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
