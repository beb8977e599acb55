/* Tests that the end of a RESP2 reply is found however its bytes arrive, and that limits hold. */

#include <stdio.h>

#include "proxy/redis/redis_frame.h"
#include "tests/unit/nfs/check.h"

#define DEEPEST "*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n"

static enum redis_frame_result
scan(const char *text)
{
	return redis_frame_scan(&(struct redis_frame){ 0 }, text, strlen(text));
}

static void
a_reply_is_complete_at_its_last_byte(void **state)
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
		struct redis_frame bytewise = { 0 }, at_once = { 0 };
		char two[128];

		for (size_t part = 0; part < size; part++)
			assert_int_equal(redis_frame_scan(&bytewise, replies[i], part),
					 REDIS_FRAME_PARTIAL);
		assert_int_equal(redis_frame_scan(&bytewise, replies[i], size),
				 REDIS_FRAME_COMPLETE);
		assert_int_equal(bytewise.size, size);
		snprintf(two, sizeof(two), "%s+next\r\n", replies[i]);
		assert_int_equal(redis_frame_scan(&at_once, two, strlen(two)),
				 REDIS_FRAME_COMPLETE);
		assert_int_equal(at_once.size, size);
	}
}

static void
input_that_is_not_resp2_is_invalid(void **state)
{
	static const char *const replies[] = {
		"H", "%1\r\n", "+OK\rx", "$\r\n", "$-2\r\n", "$1x\r\n", "$1\r\nabc", "*+1\r\n",
	};

	(void)state;
	for (size_t i = 0; i < COUNT(replies); i++)
		assert_int_equal(scan(replies[i]), REDIS_FRAME_INVALID);
}

static void
an_oversized_reply_is_invalid_before_it_has_arrived(void **state)
{
	static char endless[20000];

	(void)state;
	assert_int_equal(scan("$16777203\r\n"), REDIS_FRAME_PARTIAL);
	assert_int_equal(scan("$16777204\r\n"), REDIS_FRAME_INVALID);
	assert_int_equal(scan("$18446744073709551617\r\n"), REDIS_FRAME_INVALID);
	assert_int_equal(scan("*262144\r\n"), REDIS_FRAME_PARTIAL);
	assert_int_equal(scan("*262144\r\n*1\r\n"), REDIS_FRAME_INVALID);
	assert_int_equal(scan(DEEPEST "*1\r\n"), REDIS_FRAME_INVALID);
	memset(endless, '+', sizeof(endless) - 1);
	assert_int_equal(scan(endless), REDIS_FRAME_INVALID);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reply_is_complete_at_its_last_byte),
		cmocka_unit_test(input_that_is_not_resp2_is_invalid),
		cmocka_unit_test(an_oversized_reply_is_invalid_before_it_has_arrived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
