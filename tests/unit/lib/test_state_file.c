/* Loads and writes state files in a temporary directory, and checks what is logged. */
#include "tests/unit/nfs/check.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/lib/state_file.h"

#define NAME "count.json"

static char dir[PATH_MAX / 2], path[PATH_MAX], logged[4096];
static json_int_t count;

static int
make_dir(void **state)
{
	const char *parent = getenv("TMPDIR");

	(void)state;
	snprintf(dir, sizeof(dir), "%s/nfsplus-state-XXXXXX", parent != NULL ? parent : "/tmp");
	if (mkdtemp(dir) == NULL)
		return -1;
	snprintf(path, sizeof(path), "%s/" NAME, dir);
	return 0;
}

/* rmdir() fails the test if a temporary file has been left behind. */
static int
remove_dir(void **state)
{
	(void)state;
	unlink(path);
	return rmdir(dir);
}

static const char *
parse_count(void *context, json_t *json)
{
	return json_unpack(json, "{s:I}", "count", context) == 0 ? NULL : "it has no count";
}

/* Loads the file into `count`, and captures standard error in `logged`. */
static enum state_file_result
load(enum state_file_policy policy)
{
	const struct state_file_type type = { .format = 1,
					      .json_flags = JSON_REJECT_DUPLICATES,
					      .parse = parse_count,
					      .policy = policy,
					      .consequence = "the count is lost" };
	int saved_stderr = dup(STDERR_FILENO), fds[2];
	enum state_file_result result;

	assert_int_equal(pipe(fds), 0);
	dup2(fds[1], STDERR_FILENO);
	close(fds[1]);
	result = state_file_load(dir, NAME, &type, &count);
	dup2(saved_stderr, STDERR_FILENO);
	close(saved_stderr);
	memset(logged, 0, sizeof(logged));
	assert_true(read(fds[0], logged, sizeof(logged) - 1) >= 0);
	close(fds[0]);
	return result;
}

static void
a_written_file_is_private_and_loads_again(void **state)
{
	char *text = state_file_encode(1, json_pack("{s:i}", "count", 7), 2);
	struct stat status;

	(void)state;
	assert_string_equal(text, "{\n  \"format\": 1,\n  \"count\": 7\n}");
	assert_true(state_file_write(dir, NAME, text));
	free(text);
	assert_int_equal(stat(path, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	assert_int_equal(load(STATE_FILE_REQUIRED), STATE_FILE_LOADED);
	assert_int_equal(count, 7);
	assert_string_equal(logged, "");
}

static void
a_failed_write_sets_errno(void **state)
{
	(void)state;
	assert_false(state_file_write(path, NAME, "{}"));
	assert_int_equal(errno, ENOENT);
}

static void
a_missing_file_is_an_error_only_if_required(void **state)
{
	(void)state;
	assert_int_equal(load(STATE_FILE_WARN), STATE_FILE_MISSING);
	assert_string_equal(logged, "");
	assert_int_equal(load(STATE_FILE_SET_ASIDE), STATE_FILE_MISSING);
	assert_string_equal(logged, "");
	assert_int_equal(load(STATE_FILE_REQUIRED), STATE_FILE_UNUSABLE);
	assert_non_null(strstr(logged, NAME ": No such file"));
}

static void
the_log_names_the_file_the_damage_and_the_consequence(void **state)
{
	static const char *const rows[][2] = {
		{ "", "it is not JSON" },
		{ "{", "it is not JSON" },
		{ "{\"format\": 1, \"count\": 1, \"count\": 2}", "it is not JSON" },
		{ "[]", "it has no format number" },
		{ "{\"format\": \"1\", \"count\": 1}", "it has no format number" },
		{ "{\"format\": 2, \"count\": 1}", "its format is that of a later release" },
		{ "{\"format\": 1}", "it has no count" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		char expected[128];

		snprintf(expected, sizeof(expected), NAME ": %s; the count is lost", rows[i][1]);
		assert_true(state_file_write(dir, NAME, rows[i][0]));
		assert_int_equal(load(STATE_FILE_WARN), STATE_FILE_UNUSABLE);
		assert_non_null(strstr(logged, expected));
		assert_int_equal(access(path, F_OK), 0);
	}
}

static void
a_fifo_does_not_hang_the_load(void **state)
{
	(void)state;
	assert_int_equal(mkfifo(path, 0600), 0);
	assert_int_equal(load(STATE_FILE_WARN), STATE_FILE_UNUSABLE);
}

static void
a_damaged_file_can_be_set_aside(void **state)
{
	char pattern[PATH_MAX];
	glob_t found;

	(void)state;
	assert_true(state_file_write(dir, NAME, "{"));
	assert_int_equal(load(STATE_FILE_SET_ASIDE), STATE_FILE_UNUSABLE);
	snprintf(pattern, sizeof(pattern), "%s/" NAME ".damaged-*", dir);
	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	assert_non_null(strstr(logged, basename(found.gl_pathv[0])));
	assert_int_equal(unlink(found.gl_pathv[0]), 0);
	globfree(&found);
	assert_int_equal(load(STATE_FILE_SET_ASIDE), STATE_FILE_MISSING);
}

#define TEST_IN_DIR(test) cmocka_unit_test_setup_teardown(test, make_dir, remove_dir)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST_IN_DIR(a_written_file_is_private_and_loads_again),
		TEST_IN_DIR(a_failed_write_sets_errno),
		TEST_IN_DIR(a_missing_file_is_an_error_only_if_required),
		TEST_IN_DIR(the_log_names_the_file_the_damage_and_the_consequence),
		TEST_IN_DIR(a_fifo_does_not_hang_the_load),
		TEST_IN_DIR(a_damaged_file_can_be_set_aside),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
