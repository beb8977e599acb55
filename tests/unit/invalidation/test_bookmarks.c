/* The file that says where a node stood in each stream. */

#include "proxy/invalidation/bookmarks.h"
#include "tests/unit/nfs/check.h"

#define FILE_WITH(read)                                                                            \
	"{\"format\": 1, \"unclean\": false, \"streams\": [{\"export\": 1, \"cluster_name\": "     \
	"\"a\", \"written\": null, \"owed\": false, \"read\": " read "}]}"

static struct bookmarks bookmarks;

static bool
parse(const char *text)
{
	FILE *file = fmemopen((char *)text, strlen(text), "r");
	bool sound = bookmarks_parse(&bookmarks, file);

	fclose(file);
	return sound;
}

static void
format_1_is_read_and_written(void **state)
{
	FILE *file = fopen(NEWS_FIXTURES "/invalidation.json", "r");
	struct bookmark data, home;
	char fixture[1024] = { 0 }, *text;

	(void)state;
	fixture[fread(fixture, 1, sizeof(fixture), file) - 1] = '\0';
	fclose(file);
	assert_true(parse(fixture));
	data = bookmarks_find(&bookmarks, 0x12345678, "data");
	home = bookmarks_find(&bookmarks, 2, "home");
	assert_true(position_equal(data.read,
				   (struct position){ 1798200000000, 7, 0xfedcba9876543210 }));
	assert_true(position_equal(home.written, (struct position){ UINT64_MAX, 0, 1 }));
	assert_false(data.owed || position_is_set(data.written) || position_is_set(home.read));
	assert_true(home.owed);
	text = bookmarks_print(&bookmarks);
	assert_string_equal(text, fixture);
	free(text);
}

static void
a_bookmark_is_for_one_export_under_one_name(void **state)
{
	(void)state;
	assert_true(parse(FILE_WITH("{\"id\": \"1-0\", \"digest\": \"0\"}")));
	assert_true(position_is_set(bookmarks_find(&bookmarks, 1, "a").read));
	assert_false(position_is_set(bookmarks_find(&bookmarks, 1, "b").read));
	assert_false(position_is_set(bookmarks_find(&bookmarks, 2, "a").read));
	assert_false(bookmarks_find(&bookmarks, 2, "a").owed);
}

static void
a_file_of_no_use_counts_as_an_unclean_stop(void **state)
{
	const char *const texts[] = {
		"{",
		"{\"format\": 2, \"unclean\": false, \"streams\": []}",
		FILE_WITH("7"),
		FILE_WITH("{\"id\": \"1\", \"digest\": \"0\"}"),
		FILE_WITH("{\"id\": \"1--1\", \"digest\": \"0\"}"),
		FILE_WITH("{\"id\": \"18446744073709551616-0\", \"digest\": \"0\"}"),
		FILE_WITH("{\"id\": \"1-0\", \"digest\": \"x\"}"),
	};

	(void)state;
	for (size_t i = 0; i < COUNT(texts); i++) {
		assert_false(parse(texts[i]));
		assert_true(bookmarks_find(&bookmarks, 1, "a").owed);
		assert_false(position_is_set(bookmarks_find(&bookmarks, 1, "a").read));
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_1_is_read_and_written),
		cmocka_unit_test(a_bookmark_is_for_one_export_under_one_name),
		cmocka_unit_test(a_file_of_no_use_counts_as_an_unclean_stop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
