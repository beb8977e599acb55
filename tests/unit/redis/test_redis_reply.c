/* Tests the hash slots of keys, and the parsing of errors, redirects, CLUSTER SLOTS and INFO. */

#include "proxy/redis/redis_reply.h"
#include "tests/unit/nfs/check.h"

#define RANGE(first, last, node) "*3\r\n:" #first "\r\n:" #last "\r\n" node
#define NODE(host, port) "*2\r\n" host "\r\n:" #port "\r\n"
#define SOME_NODE NODE("$1\r\na", 1)

static const struct config_endpoint sender = { "speaker", 7000 };

static redisReply *
parse(const char *text)
{
	redisReader *reader = redisReaderCreate();
	void *reply = NULL;

	redisReaderFeed(reader, text, strlen(text));
	redisReaderGetReply(reader, &reply);
	redisReaderFree(reader);
	assert_non_null(reply);
	return reply;
}

static const char *
format_endpoint(bool valid, const struct config_endpoint *endpoint)
{
	static char text[ENDPOINT_TEXT_SIZE];

	return valid ? endpoint_format(endpoint, text) : "none";
}

/* The first case is the specification's check value. All agree with CLUSTER KEYSLOT. */
static void
a_slot_is_that_of_the_first_tag_or_else_of_the_key(void **state)
{
	static const struct {
		const char *key;
		unsigned slot;
	} cases[] = {
		{ "123456789", 0x31c3 },
		{ "", 0 },
		{ "bar", 5061 },
		{ "{bar}", 5061 },
		{ "foo{bar}{zap}", 5061 },
		{ "foo{}{bar}", 8363 },
		{ "foo{{bar}}zap", 4015 },
		{ "}foo{bar", 7622 },
		{ "é", 10180 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++)
		assert_int_equal(redis_key_slot(cases[i].key), cases[i].slot);
}

static void
an_error_code_must_match_the_whole_first_word(void **state)
{
	redisReply *error = parse("-BUSYKEY Target key name already exists.\r\n");
	redisReply *status = parse("+BUSY\r\n");

	(void)state;
	assert_true(redis_reply_is_error(error, "BUSYKEY"));
	assert_false(redis_reply_is_error(error, "BUSY") || redis_reply_is_error(status, "BUSY"));
	freeReplyObject(error);
	freeReplyObject(status);
}

static void
a_redirect_names_a_node(void **state)
{
	static const char *const cases[][2] = {
		{ "-MOVED 3999 192.0.2.1:6381\r\n", "192.0.2.1:6381" },
		{ "-ASK 3999 fd00:0::7:6381\r\n", "[fd00::7]:6381" },
		{ "-MOVED 3999 valkey-0.valkey:6381\r\n", "valkey-0.valkey:6381" },
		{ "-MOVED 3999 :6381\r\n", "speaker:6381" },
		{ "-MOVED 3999 ?:6381\r\n", "none" },
		{ "-MOVED 3999 a:0\r\n", "none" },
		{ "-MOVED 3999 a:65536\r\n", "none" },
		{ "-MOVED 3999 a\r\n", "none" },
		{ "-MOVED\r\n", "none" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		redisReply *reply = parse(cases[i][0]);
		struct config_endpoint node;

		assert_string_equal(
			format_endpoint(redis_reply_parse_redirect(reply, &sender, &node), &node),
			cases[i][1]);
		freeReplyObject(reply);
	}
}

static void
a_range_has_its_slots_and_then_its_primary_and_replicas(void **state)
{
	static const char *const expected[] = { "192.0.2.1:6379", "speaker:2", "speaker:3", "none",
						"none",           "none",      "none" };
	redisReply *range = parse("*9\r\n:5461\r\n:16383\r\n"
				  "*4\r\n$9\r\n192.0.2.1\r\n:6379\r\n$2\r\nid\r\n*0\r\n"
				  "*2\r\n$-1\r\n:2\r\n"
				  "*2\r\n$0\r\n\r\n:3\r\n"
				  "*2\r\n$1\r\n?\r\n:4\r\n"
				  "*2\r\n$1\r\na\r\n:-1\r\n"
				  "*1\r\n$1\r\na\r\n"
				  ":7\r\n");
	struct config_endpoint node;
	unsigned first, last;
	size_t nodes;

	(void)state;
	assert_true(redis_reply_parse_range(range, &first, &last, &nodes));
	assert_true(first == 5461 && last == 16383 && nodes == COUNT(expected));
	for (size_t i = 0; i < COUNT(expected); i++)
		assert_string_equal(
			format_endpoint(redis_reply_range_node(range, i, &sender, &node), &node),
			expected[i]);
	freeReplyObject(range);
}

static void
a_malformed_range_is_refused(void **state)
{
	static const char *const ranges[] = {
		RANGE(2, 1, SOME_NODE),
		RANGE(-1, 1, SOME_NODE),
		RANGE(0, 16384, SOME_NODE),
		"*2\r\n:0\r\n:1\r\n",
		"+OK\r\n",
	};

	(void)state;
	for (size_t i = 0; i < COUNT(ranges); i++) {
		redisReply *range = parse(ranges[i]);
		unsigned first, last;
		size_t nodes;

		assert_false(redis_reply_parse_range(range, &first, &last, &nodes));
		freeReplyObject(range);
	}
}

static void
a_field_of_info_is_found_by_its_whole_name(void **state)
{
	char text[] =
		"# Memory\r\nmaxmemory_policy:volatile-lru\r\nasync_loading:1\r\nloading:0\r\n"
		"role:\033[2J\r\nused_memory:9999999999999999\r\nmaxmemory:1024";
	redisReply info = { .type = REDIS_REPLY_STRING, .str = text, .len = strlen(text) };
	char value[REDIS_INFO_VALUE_SIZE];

	(void)state;
	assert_true(redis_reply_info_equals(&info, "maxmemory_policy", "volatile-lru"));
	assert_true(redis_reply_info_equals(&info, "loading", "0"));
	assert_string_equal(redis_reply_info_value(&info, "role", value), "");
	assert_int_equal(redis_reply_info_bytes(&info, "maxmemory"), 1024);
	assert_int_equal(redis_reply_info_bytes(&info, "used_memory"), UINT64_C(1) << 50);
	assert_int_equal(redis_reply_info_bytes(&info, "memory"), 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_slot_is_that_of_the_first_tag_or_else_of_the_key),
		cmocka_unit_test(an_error_code_must_match_the_whole_first_word),
		cmocka_unit_test(a_redirect_names_a_node),
		cmocka_unit_test(a_range_has_its_slots_and_then_its_primary_and_replicas),
		cmocka_unit_test(a_malformed_range_is_refused),
		cmocka_unit_test(a_field_of_info_is_found_by_its_whole_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
