#include "tests/unit/nfs/check.h"

#include "proxy/front/duplicates.h"

static const struct iovec answer = { "yes", 4 };

static enum sighted
look(struct duplicates *duplicates, uint64_t call, uint64_t connection, bool enter)
{
	struct buffer *reply = NULL;
	enum sighted sighted = duplicates_look(duplicates, call, connection, enter, &reply);

	if (sighted == SIGHTED_ANSWERED) {
		assert_string_equal(reply->data, "yes");
		buffer_release(reply);
	}
	return sighted;
}

static void
carry_out(struct duplicates *duplicates, uint64_t first, uint64_t last, bool is_write)
{
	for (uint64_t call = first; call <= last; call++) {
		assert_int_equal(look(duplicates, call, 1, true), SIGHTED_NEVER);
		duplicates_settle(duplicates, call, is_write, &answer);
	}
}

static void
a_call_is_known_on_any_connection(void **state)
{
	struct duplicates *duplicates = duplicates_new();

	(void)state;
	assert_int_equal(look(duplicates, 7, 1, false), SIGHTED_NEVER);
	assert_int_equal(look(duplicates, 7, 1, true), SIGHTED_NEVER);
	assert_int_equal(look(duplicates, 7, 1, true), SIGHTED_PENDING_HERE);
	assert_int_equal(look(duplicates, 7, 2, true), SIGHTED_PENDING);
	duplicates_settle(duplicates, 7, false, NULL);
	carry_out(duplicates, 7, 7, false);
	assert_int_equal(look(duplicates, 7, 3, true), SIGHTED_ANSWERED);
	duplicates_free(duplicates);
}

static void
writes_push_out_only_writes(void **state)
{
	struct duplicates *duplicates = duplicates_new();

	(void)state;
	carry_out(duplicates, 1, 1, false);
	carry_out(duplicates, 2, 50000, true);
	assert_int_equal(look(duplicates, 1, 1, false), SIGHTED_ANSWERED);
	assert_int_equal(look(duplicates, 2, 1, false), SIGHTED_NEVER);
	assert_int_equal(look(duplicates, 42000, 1, false), SIGHTED_ANSWERED);
	carry_out(duplicates, 50001, 80000, false);
	assert_int_equal(look(duplicates, 1, 1, false), SIGHTED_NEVER);
	duplicates_free(duplicates);
}

static uint64_t
fingerprint(uint32_t xid, uint32_t procedure, uint32_t uid, struct words words)
{
	struct rpc_header header = { .xid = xid, .procedure = procedure, .size = 4 };
	struct buffer *record = buffer_of(&words);
	uint64_t result =
		duplicates_fingerprint(&header, &(struct credential){ .uid = uid }, record);

	buffer_release(record);
	return result;
}

static void
a_call_is_its_xid_caller_and_arguments(void **state)
{
	const struct words call = WORDS(0, 5), new_stamp = WORDS(9, 5), other = WORDS(0, 6);
	uint64_t first = fingerprint(1, 2, 3, call);

	(void)state;
	assert_int_equal(fingerprint(1, 2, 3, new_stamp), first);
	assert_int_not_equal(fingerprint(9, 2, 3, call), first);
	assert_int_not_equal(fingerprint(1, 9, 3, call), first);
	assert_int_not_equal(fingerprint(1, 2, 9, call), first);
	assert_int_not_equal(fingerprint(1, 2, 3, other), first);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_call_is_known_on_any_connection),
		cmocka_unit_test(writes_push_out_only_writes),
		cmocka_unit_test(a_call_is_its_xid_caller_and_arguments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
