/* Tests RPC call and reply headers against the words of RFC 5531. */
#include "tests/unit/nfs/check.h"

#include "nfs/rpc.h"

#define GETATTR 7, 0, 2, 100003, 3, 1

static void
call_headers_are_parsed_or_rejected(void **state)
{
	static const struct {
		struct words call;
		enum rpc_result result;
		uint32_t uid, groups;
	} rows[] = {
		{ WORDS(GETATTR, 0, 0, 0, 0), RPC_RESULT_SUCCESS, 0, 0 },
		{ WORDS(GETATTR, 1, 28, 0, 0, 1000, 100, 2, 5, 6, 0, 0), RPC_RESULT_SUCCESS, 1000,
		  2 },
		{ WORDS(GETATTR, 1, 20, 0, 0, 1000, 100, 17, 0, 0), RPC_RESULT_AUTH_ERROR, 0, 0 },
		{ WORDS(GETATTR, 6, 0, 0, 0), RPC_RESULT_AUTH_ERROR, 0, 0 },
		{ WORDS(7, 0, 3), RPC_RESULT_RPC_MISMATCH, 0, 0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct buffer *record = buffer_of(&rows[i].call);
		struct credential caller;
		struct rpc_header header;

		assert_true(rpc_call_parse(record, &header, &caller));
		assert_int_equal(header.xid, 7);
		assert_int_equal(header.status.result, rows[i].result);
		if (rows[i].result == RPC_RESULT_SUCCESS) {
			assert_int_equal(header.size, record->size);
			assert_int_equal(header.program, 100003);
			assert_int_equal(caller.uid, rows[i].uid);
			assert_int_equal(caller.group_count, rows[i].groups);
			while (record->size-- > 0)
				assert_false(rpc_call_parse(record, &header, &caller));
		}
		buffer_release(record);
	}
}

static void
the_header_cache_never_returns_another_credential(void **state)
{
	const struct words call = WORDS(GETATTR, 1, 28, 0, 0, 1000, 100, 2, 5, 6, 0, 0);
	struct buffer *record = buffer_of(&call);
	struct rpc_header_cache cache = { 0 };

	(void)state;
	for (size_t at = 0; at < 8 * (size_t)record->size; at++) {
		struct credential caller;
		struct rpc_header header;
		bool is_call;

		assert_true(rpc_call_parse_cached(record, &cache));
		record->data[at / 8] = (char)(record->data[at / 8] ^ 1 << at % 8);
		is_call = rpc_call_parse(record, &header, &caller);
		assert_int_equal(rpc_call_parse_cached(record, &cache), is_call);
		if (is_call)
			assert_memory_equal(&cache.header, &header, sizeof(header));
		if (is_call && header.status.result == RPC_RESULT_SUCCESS)
			assert_true(credential_equal(&cache.caller, &caller));
		record->data[at / 8] = (char)(record->data[at / 8] ^ 1 << at % 8);
	}
	assert_true(rpc_call_parse_cached(record, &cache));
	record->size--;
	assert_false(rpc_call_parse_cached(record, &cache));
	buffer_release(record);
}

static void
replies_are_those_of_rfc_5531(void **state)
{
	static const struct {
		struct rpc_status status;
		struct words wire;
	} rows[] = {
		{ { RPC_RESULT_SUCCESS, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 0) },
		{ { RPC_RESULT_PROG_UNAVAIL, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 1) },
		{ { RPC_RESULT_PROG_MISMATCH, 3, 4, 0 }, WORDS(7, 1, 0, 0, 0, 2, 3, 4) },
		{ { RPC_RESULT_PROC_UNAVAIL, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 3) },
		{ { RPC_RESULT_GARBAGE_ARGS, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 4) },
		{ { RPC_RESULT_SYSTEM_ERR, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 5) },
		{ { RPC_RESULT_RPC_MISMATCH, 2, 2, 0 }, WORDS(7, 1, 1, 0, 2, 2) },
		{ { RPC_RESULT_AUTH_ERROR, 0, 0, RPC_AUTH_TOOWEAK }, WORDS(7, 1, 1, 1, 5) },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct buffer *wire = buffer_of(&rows[i].wire);
		_Alignas(uint32_t) char out[RPC_REPLY_HEADER_MAX];
		struct rpc_status status;

		assert_int_equal(rpc_reply_format(out, 7, rows[i].status), wire->size);
		assert_memory_equal(out, wire->data, wire->size);
		assert_int_equal(rpc_reply_parse(wire, &status), wire->size);
		assert_memory_equal(&status, &rows[i].status, sizeof(status));
		while (wire->size-- > 0)
			assert_int_equal(rpc_reply_parse(wire, &status), 0);
		buffer_release(wire);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(call_headers_are_parsed_or_rejected),
		cmocka_unit_test(the_header_cache_never_returns_another_credential),
		cmocka_unit_test(replies_are_those_of_rfc_5531),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
