#include "tests/unit/nfs/check.h"

#include "nfs/rpc.h"

#define GETATTR 7, 0, 2, 100003, 3, 1

static void
calls_get_their_verdict(void **state)
{
	static const struct {
		struct words call;
		enum rpc_verdict verdict;
		uint32_t uid, groups;
	} rows[] = {
		{ WORDS(GETATTR, 0, 0, 0, 0), VERDICT_RAN, 0, 0 },
		{ WORDS(GETATTR, 1, 28, 0, 0, 1000, 100, 2, 5, 6, 0, 0), VERDICT_RAN, 1000, 2 },
		{ WORDS(GETATTR, 1, 20, 0, 0, 1000, 100, 17, 0, 0), VERDICT_DENIED, 0, 0 },
		{ WORDS(GETATTR, 6, 0, 0, 0), VERDICT_DENIED, 0, 0 },
		{ WORDS(7, 0, 3), VERDICT_NOT_RPC_2, 0, 0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct buffer *record = buffer_of(&rows[i].call);
		struct credential caller;
		struct rpc_header header;

		assert_true(rpc_call_parse(record, &header, &caller));
		assert_int_equal(header.xid, 7);
		assert_int_equal(header.status.verdict, rows[i].verdict);
		if (rows[i].verdict == VERDICT_RAN) {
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
a_memo_never_lends_a_call_another_caller(void **state)
{
	const struct words call = WORDS(GETATTR, 1, 28, 0, 0, 1000, 100, 2, 5, 6, 0, 0);
	struct buffer *record = buffer_of(&call);
	struct rpc_memo memo = { 0 };

	(void)state;
	for (size_t at = 0; at < 8 * (size_t)record->size; at++) {
		struct credential caller;
		struct rpc_header header;
		bool is_call;

		assert_true(rpc_call_recall(record, &memo));
		record->data[at / 8] = (char)(record->data[at / 8] ^ 1 << at % 8);
		is_call = rpc_call_parse(record, &header, &caller);
		assert_int_equal(rpc_call_recall(record, &memo), is_call);
		if (is_call)
			assert_memory_equal(&memo.header, &header, sizeof(header));
		if (is_call && header.status.verdict == VERDICT_RAN)
			assert_true(credential_equal(&memo.caller, &caller));
		record->data[at / 8] = (char)(record->data[at / 8] ^ 1 << at % 8);
	}
	assert_true(rpc_call_recall(record, &memo));
	record->size--;
	assert_false(rpc_call_recall(record, &memo));
	buffer_release(record);
}

static void
replies_are_those_of_rfc_5531(void **state)
{
	static const struct {
		struct rpc_status status;
		struct words wire;
	} rows[] = {
		{ { VERDICT_RAN, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 0) },
		{ { VERDICT_NO_PROGRAM, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 1) },
		{ { VERDICT_NO_VERSION, 3, 4, 0 }, WORDS(7, 1, 0, 0, 0, 2, 3, 4) },
		{ { VERDICT_NO_PROCEDURE, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 3) },
		{ { VERDICT_GARBAGE, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 4) },
		{ { VERDICT_SYSTEM_ERROR, 0, 0, 0 }, WORDS(7, 1, 0, 0, 0, 5) },
		{ { VERDICT_NOT_RPC_2, 2, 2, 0 }, WORDS(7, 1, 1, 0, 2, 2) },
		{ { VERDICT_DENIED, 0, 0, DENIED_TOO_WEAK }, WORDS(7, 1, 1, 1, 5) },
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
		cmocka_unit_test(calls_get_their_verdict),
		cmocka_unit_test(a_memo_never_lends_a_call_another_caller),
		cmocka_unit_test(replies_are_those_of_rfc_5531),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
