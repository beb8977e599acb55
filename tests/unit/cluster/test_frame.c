/* Where a reply of the engine ends, however its bytes arrive. */

#include <stdio.h>

#include "proxy/cluster/frame.h"
#include "tests/unit/nfs/check.h"

#define DEEPEST "*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n"

static enum frame_result
scan(const char *text)
{
	return frame_scan(&(struct frame){ 0 }, text, strlen(text));
}

static void
a_reply_is_whole_with_its_last_byte(void **state)
{
	static const char *const replies[] = {
		"+OK\r\n",
		"-MOVED 1 a:2\r\n",
		":-5\r\n",
		"$-1\r\n",
		"$0\r\n\r\n",
		"$7\r\n\r\n+OK\r\n\r\n",
		"*-1\r\n",
		"*0\r\n",
		"*3\r\n*0\r\n*2\r\n$1\r\na\r\n$-1\r\n:1\r\n",
		(DEEPEST ":1\r\n"),
	};

	(void)state;
	for (size_t i = 0; i < COUNT(replies); i++) {
		size_t size = strlen(replies[i]);
		struct frame bytewise = { 0 }, at_once = { 0 };
		char two[128];

		for (size_t part = 0; part < size; part++)
			assert_int_equal(frame_scan(&bytewise, replies[i], part), FRAME_PARTIAL);
		assert_int_equal(frame_scan(&bytewise, replies[i], size), FRAME_WHOLE);
		assert_int_equal(bytewise.size, size);
		snprintf(two, sizeof(two), "%s+next\r\n", replies[i]);
		assert_int_equal(frame_scan(&at_once, two, strlen(two)), FRAME_WHOLE);
		assert_int_equal(at_once.size, size);
	}
}

static void
what_is_not_resp2_is_bad(void **state)
{
	static const char *const replies[] = {
		"H", "%1\r\n", "+OK\rx", "$\r\n", "$-2\r\n", "$1x\r\n", "$1\r\nabc", "*+1\r\n",
	};

	(void)state;
	for (size_t i = 0; i < COUNT(replies); i++)
		assert_int_equal(scan(replies[i]), FRAME_BAD);
}

static void
a_reply_past_a_limit_is_bad_before_it_has_arrived(void **state)
{
	static char endless[20000];

	(void)state;
	assert_int_equal(scan("$16777203\r\n"), FRAME_PARTIAL);
	assert_int_equal(scan("$16777204\r\n"), FRAME_BAD);
	assert_int_equal(scan("$18446744073709551617\r\n"), FRAME_BAD);
	assert_int_equal(scan("*262144\r\n"), FRAME_PARTIAL);
	assert_int_equal(scan("*262144\r\n*1\r\n"), FRAME_BAD);
	assert_int_equal(scan(DEEPEST "*1\r\n"), FRAME_BAD);
	memset(endless, '+', sizeof(endless) - 1);
	assert_int_equal(scan(endless), FRAME_BAD);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reply_is_whole_with_its_last_byte),
		cmocka_unit_test(what_is_not_resp2_is_bad),
		cmocka_unit_test(a_reply_past_a_limit_is_bad_before_it_has_arrived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
