/* Tests path normalization and the resolution of symbolic links. */
#include "tests/unit/nfs/check.h"

#include <errno.h>
#include <stdio.h>

#include "nfs/path.h"

#define REFUSED "(refused)"

static void
paths_are_normalized(void **state)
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
below_matches_whole_components(void **state)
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

static ssize_t
read_link(void *context, const char *path, const char *rest, char target[PATH_MAX])
{
	static const char *const links[][2] = {
		{ "/absolute", "/mnt/train" }, { "/mnt/relative", "train" },
		{ "/above", "../../mnt" },     { "/beside", "absolute/../other" },
		{ "/loop", "loop" },
	};

	(void)context, (void)rest;
	for (size_t i = 0; i < COUNT(links); i++)
		if (strcmp(path, links[i][0]) == 0)
			return stpcpy(target, links[i][1]) - target;
	return -1;
}

static void
links_are_followed_as_the_kernel_would(void **state)
{
	static const char *const rows[][2] = {
		{ "/mnt//./a/", "/mnt/a" },
		{ "/absolute/a", "/mnt/train/a" },
		{ "/mnt/relative/a", "/mnt/train/a" },
		{ "/above/relative", "/mnt/train" },
		{ "/beside/a", "/mnt/other/a" },
		{ "/absolute/../..", "" },
		{ "/loop/a", REFUSED },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		char path[PATH_MAX] = "", input[PATH_MAX];

		snprintf(input, sizeof(input), "%s", rows[i][0]);
		assert_string_equal(path_resolve(path, input, read_link, NULL) == ELOOP ? REFUSED
											: path,
				    rows[i][1]);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_are_normalized),
		cmocka_unit_test(below_matches_whole_components),
		cmocka_unit_test(links_are_followed_as_the_kernel_would),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
