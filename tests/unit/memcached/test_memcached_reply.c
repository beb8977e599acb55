/* Tests the parsing of memcached's replies, and which lines of a metadump lead to a deletion. */

#include "proxy/lib/clock.h"
#include "proxy/memcached/memcached_evictor.h"
#include "tests/unit/nfs/check.h"

static void
a_reply_is_complete_only_with_its_last_byte(void **state)
{
	static const char text[] = "VA 4 t30\r\n\r\n\r\n\r\nEN\r\n";
	const size_t first = strlen(text) - strlen("EN\r\n");
	struct memcached_reply reply;
	char bytes[sizeof(text)];
	uint64_t ttl;
	size_t size;

	(void)state;
	memcpy(bytes, text, sizeof(text));
	for (size_t arrived = 0; arrived < first; arrived++) {
		size = arrived;
		assert_int_equal(memcached_reply_parse(&reply, bytes, &size), MEMCACHED_PARTIAL);
		assert_in_range(size, arrived, first);
	}
	size = strlen(text);
	assert_int_equal(memcached_reply_parse(&reply, bytes, &size), MEMCACHED_COMPLETE);
	assert_int_equal(size, first);
	assert_string_equal(reply.value, "\r\n\r\n");
	assert_true(memcached_reply_number(&reply, "t", &ttl) && ttl == 30);
	assert_false(memcached_reply_number(&reply, "s", &ttl));
}

static void
a_failed_disk_read_is_one_miss(void **state)
{
	char bytes[] = "VA 159744 t-1\r\nVA 159744 t-1\r\nEN\r\nHD\r\n";
	struct memcached_reply reply;
	size_t size = strlen(bytes);

	(void)state;
	assert_int_equal(memcached_reply_parse(&reply, bytes, &size), MEMCACHED_COMPLETE);
	assert_true(memcached_reply_is(&reply, "EN"));
	assert_string_equal(bytes + size, "HD\r\n");
}

static void
malformed_and_oversized_replies_are_refused(void **state)
{
	static const char *const texts[] = {
		"VA\r\n",
		"VA x\r\n",
		"VA -1\r\n",
		"VA 16777217\r\n",
		"VA 1x\r\n",
		"VA 1\r\nab\r\n",
		"VA 99999999999999999999\r\n",
	};
	struct memcached_reply reply;
	char bytes[MEMCACHED_MAX_LINE];
	size_t size;

	(void)state;
	for (size_t i = 0; i < sizeof(texts) / sizeof(texts[0]); i++) {
		size = (size_t)snprintf(bytes, sizeof(bytes), "%s", texts[i]);
		assert_int_equal(memcached_reply_parse(&reply, bytes, &size), MEMCACHED_INVALID);
	}
	memset(bytes, 'x', size = sizeof(bytes));
	assert_int_equal(memcached_reply_parse(&reply, bytes, &size), MEMCACHED_INVALID);
}

static void
only_idle_data_is_deleted(void **state)
{
	static const struct memcached_eviction policy = { "data:", 1000 * SECOND, 100 * SECOND };
	static const struct {
		const char *line, *key;
	} cases[] = {
		{ "key=data%3A%7Ba%7D exp=5800 la=1 cls=1 size=77", "data:{a}" },
		{ "key=data%3Aa exp=5900 size=77", NULL },  /* renewed lately */
		{ "key=data%3Aa exp=5002 size=77", NULL },  /* a claim */
		{ "key=data%3Aa exp=-1 size=77", NULL },    /* never expires, so it is not ours */
		{ "key=data%3Aa exp=9000 size=77", NULL },  /* nor is this */
		{ "key=other%3Aa exp=5800 size=77", NULL }, /* nor this */
		{ "key=data%3Aa%0D%0Aflush_all exp=5800 size=77", NULL },
		{ "key=data%3Aa%00b exp=5800 size=77", NULL },
		{ "key=data%3Aa exp=5800", NULL },
	};
	char key[MEMCACHED_KEY_SIZE];

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct memcached_reply line = { .line = cases[i].line };

		assert_int_equal(memcached_evictor_check_line(&line, &policy, 5000, key),
				 cases[i].key != NULL ? 77 : 0);
		if (cases[i].key != NULL)
			assert_string_equal(key, cases[i].key);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reply_is_complete_only_with_its_last_byte),
		cmocka_unit_test(a_failed_disk_read_is_one_miss),
		cmocka_unit_test(malformed_and_oversized_replies_are_refused),
		cmocka_unit_test(only_idle_data_is_deleted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
