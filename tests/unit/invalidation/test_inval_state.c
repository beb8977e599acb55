/* Tests the reading and writing of invalidation.json, which holds the saved stream positions. */

#include "proxy/invalidation/inval_state.h"
#include "tests/unit/nfs/check.h"

#define FIXTURES SOURCE_DIR "/tests/unit/invalidation/format-1"

#define FILE_WITH(read)                                                                            \
	"{\"format\": 1, \"unclean\": false, \"streams\": [{\"export\": 1, \"cluster_name\": "     \
	"\"a\", \"written\": null, \"owed\": false, \"read\": " read "}]}"

static struct inval_state saved_state;

static bool
parse(const char *text)
{
	FILE *file = fmemopen((char *)text, strlen(text), "r");
	bool valid = inval_state_parse(&saved_state, file);

	fclose(file);
	return valid;
}

static void
format_1_is_read_and_written(void **state)
{
	FILE *file = fopen(FIXTURES "/invalidation.json", "r");
	struct inval_saved_stream data, home;
	char fixture[1024] = { 0 }, *text;

	(void)state;
	fixture[fread(fixture, 1, sizeof(fixture), file) - 1] = '\0';
	fclose(file);
	assert_true(parse(fixture));
	data = inval_state_find(&saved_state, 0x12345678, "data");
	home = inval_state_find(&saved_state, 2, "home");
	assert_true(stream_pos_equal(data.read,
				     (struct stream_pos){ 1798200000000, 7, 0xfedcba9876543210 }));
	assert_true(stream_pos_equal(home.written, (struct stream_pos){ UINT64_MAX, 0, 1 }));
	assert_false(data.owes_recheck || stream_pos_is_set(data.written) ||
		     stream_pos_is_set(home.read));
	assert_true(home.owes_recheck);
	text = inval_state_print(&saved_state);
	assert_string_equal(text, fixture);
	free(text);
}

static void
a_saved_stream_is_keyed_by_export_and_cluster_name(void **state)
{
	(void)state;
	assert_true(parse(FILE_WITH("{\"id\": \"1-0\", \"digest\": \"0\"}")));
	assert_true(stream_pos_is_set(inval_state_find(&saved_state, 1, "a").read));
	assert_false(stream_pos_is_set(inval_state_find(&saved_state, 1, "b").read));
	assert_false(stream_pos_is_set(inval_state_find(&saved_state, 2, "a").read));
	assert_false(inval_state_find(&saved_state, 2, "a").owes_recheck);
}

static void
a_damaged_file_counts_as_an_unclean_stop(void **state)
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
		assert_true(inval_state_find(&saved_state, 1, "a").owes_recheck);
		assert_false(stream_pos_is_set(inval_state_find(&saved_state, 1, "a").read));
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_1_is_read_and_written),
		cmocka_unit_test(a_saved_stream_is_keyed_by_export_and_cluster_name),
		cmocka_unit_test(a_damaged_file_counts_as_an_unclean_stop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
