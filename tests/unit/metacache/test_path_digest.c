/* Tests that path digests keep the ancestry of their paths. */
#include "tests/unit/nfs/check.h"

#include "metacache/path_digest.h"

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
		/* differ only past PATH_DIGEST_DEPTH */
		{ "1/2/3/4/5/6/7/8/9", "1/2/3/4/5/6/7/8/x", 8, true },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct path_digest digest = path_digest_of_path(rows[i].path);

		if (path_digest_depth(digest) != rows[i].depth ||
		    path_digest_is_within(digest, path_digest_of_path(rows[i].top)) !=
			    rows[i].within)
			fail_msg("\"%s\" in \"%s\"", rows[i].path, rows[i].top);
	}
}

static void
truncation_and_children_agree_with_paths(void **state)
{
	struct path_digest ab = path_digest_of_path("a/b");

	(void)state;
	assert_true(path_digest_equal(path_digest_of_child(path_digest_of_path("a"), "bc", 1), ab));
	assert_true(path_digest_equal(path_digest_truncate(path_digest_of_path("a/b/c"), 2), ab));
	assert_true(path_digest_equal(path_digest_truncate(ab, PATH_DIGEST_DEPTH + 1), ab));
	assert_int_equal(path_digest_depth(path_digest_truncate(ab, 0)), 0);
	assert_true(path_digest_equal(path_digest_of_child(PATH_DIGEST_UNKNOWN, "a", 1),
				      PATH_DIGEST_UNKNOWN));
	assert_false(path_digest_is_known(PATH_DIGEST_UNKNOWN));
	assert_false(path_digest_is_within(PATH_DIGEST_UNKNOWN, path_digest_of_path("a")));
}

static void
no_name_hashes_to_the_root_or_unknown(void **state)
{
	(void)state;
	for (uint32_t name = 0; name < 500000; name++) {
		struct path_digest child = path_digest_of_child((struct path_digest){ 0 },
								(const char *)&name, sizeof(name));

		assert_true(path_digest_is_known(child) && path_digest_depth(child) == 1);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_lies_within_its_ancestors),
		cmocka_unit_test(truncation_and_children_agree_with_paths),
		cmocka_unit_test(no_name_hashes_to_the_root_or_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
