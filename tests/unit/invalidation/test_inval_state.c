/* Tests the reading and writing of invalidation.json, which holds the saved stream positions. */

#include <sys/stat.h>
#include <unistd.h>

#include "proxy/invalidation/inval_state.h"
#include "proxy/lib/state_file.h"
#include "tests/unit/nfs/check.h"

#define FIXTURES SOURCE_DIR "/tests/unit/invalidation/format-1"
#define NAME "invalidation.json"

#define FILE_WITH(read)                                                                            \
	"{\"format\": 1, \"unclean\": false, \"streams\": [{\"export\": 1, \"cluster_name\": "     \
	"\"a\", \"written\": null, \"owed\": false, \"read\": " read "}]}"

static struct inval_state saved_state;
static char dir[] = "/tmp/nfsplus-inval-XXXXXX", fixture[1024];

static int
set_up(void **state)
{
	FILE *file = fopen(FIXTURES "/" NAME, "r");

	(void)state;
	fixture[fread(fixture, 1, sizeof(fixture), file) - 1] = '\0';
	fclose(file);
	return mkdtemp(dir) != NULL ? chdir(dir) : -1;
}

static int
tear_down(void **state)
{
	(void)state;
	unlink(NAME);
	return rmdir(dir);
}

/* Loads a file with this text. Returns whether it counts as a clean stop. */
static bool
parse(const char *text)
{
	assert_true(state_file_write(dir, NAME, text));
	inval_state_load(&saved_state, dir);
	return !saved_state.unclean;
}

static void
format_1_is_read_and_written(void **state)
{
	struct inval_saved_stream data, home;
	char text[1024] = { 0 };
	FILE *file;

	(void)state;
	assert_true(parse(fixture));
	data = inval_state_find(&saved_state, 0x12345678, "data");
	home = inval_state_find(&saved_state, 2, "home");
	assert_true(stream_pos_equal(data.read,
				     (struct stream_pos){ 1798200000000, 7, 0xfedcba9876543210 }));
	assert_true(stream_pos_equal(home.written, (struct stream_pos){ UINT64_MAX, 0, 1 }));
	assert_false(data.owes_recheck || stream_pos_is_set(data.written) ||
		     stream_pos_is_set(home.read));
	assert_true(home.owes_recheck);
	assert_int_equal(unlink(NAME), 0);
	inval_state_save(&saved_state, dir);
	assert_non_null(file = fopen(NAME, "r"));
	assert_int_equal(fread(text, 1, sizeof(text) - 1, file), strlen(fixture));
	fclose(file);
	assert_string_equal(text, fixture);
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
the_unchecked_ctimes_are_kept(void **state)
{
	(void)state;
	assert_true(parse(FILE_WITH("null, \"unchecked\": [5, 1798200000000000001]")));
	inval_state_save(&saved_state, dir);
	inval_state_load(&saved_state, dir);
	assert_int_equal(inval_state_find(&saved_state, 1, "a").unchecked.first, 5);
	assert_int_equal(inval_state_find(&saved_state, 1, "a").unchecked.end, 1798200000000000001);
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

static void
a_missing_file_counts_as_a_first_start(void **state)
{
	(void)state;
	unlink(NAME);
	inval_state_load(&saved_state, dir);
	assert_false(inval_state_find(&saved_state, 1, "a").owes_recheck);
}

static void
a_failed_save_counts_as_an_unclean_stop(void **state)
{
	(void)state;
	assert_true(parse(fixture));
	assert_int_equal(mkdir("." NAME ".new", 0700), 0);
	inval_state_save(&saved_state, dir);
	assert_int_equal(rmdir("." NAME ".new"), 0);
	inval_state_load(&saved_state, dir);
	assert_true(saved_state.unclean);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_1_is_read_and_written),
		cmocka_unit_test(a_saved_stream_is_keyed_by_export_and_cluster_name),
		cmocka_unit_test(the_unchecked_ctimes_are_kept),
		cmocka_unit_test(a_damaged_file_counts_as_an_unclean_stop),
		cmocka_unit_test(a_missing_file_counts_as_a_first_start),
		cmocka_unit_test(a_failed_save_counts_as_an_unclean_stop),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
