#include "tests/unit/nfs/check.h"

#include "proxy/base/clock.h"
#include "proxy/front/duplicates.h"

static const struct iovec answer = { "yes", 4 };
static int64_t now;

static enum sighted
look(struct duplicates *duplicates, uint64_t call, uint64_t connection, bool enter)
{
	struct buffer *reply = NULL;
	enum sighted sighted = duplicates_look(duplicates, call, connection, enter, &reply, now);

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
		duplicates_settle(duplicates, call,
				  &(struct cached_reply){ answer, is_write, false }, now);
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
	duplicates_settle(duplicates, 7, NULL, now);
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

static void
a_reply_expires_and_a_pending_call_does_not(void **state)
{
	struct duplicates *duplicates = duplicates_new();

	(void)state;
	carry_out(duplicates, 1, 1, false);
	carry_out(duplicates, 2, 2, true);
	look(duplicates, 3, 1, true);
	duplicates_advance(duplicates, 5 * MINUTE - 1);
	assert_true(duplicates_contains(duplicates, 1) && duplicates_contains(duplicates, 2));
	duplicates_advance(duplicates, 1);
	carry_out(duplicates, 1, 2, false);
	duplicates_advance(duplicates, 60 * MINUTE);
	assert_int_equal(look(duplicates, 3, 2, true), SIGHTED_PENDING);
	duplicates_settle(duplicates, 3, &(struct cached_reply){ .bytes = answer }, now);
	duplicates_advance(duplicates, 5 * MINUTE - 1);
	assert_int_equal(look(duplicates, 3, 2, true), SIGHTED_ANSWERED);
	duplicates_free(duplicates);
}

static void
a_reply_lasts_while_the_client_retransmits(void **state)
{
	struct duplicates *duplicates = duplicates_new();

	(void)state;
	carry_out(duplicates, 1, 1, false);
	for (int i = 0; i < 100; i++) {
		duplicates_advance(duplicates, (i % 3 + 1) * MINUTE); /* as Linux backs off */
		assert_int_equal(look(duplicates, 1, 1, true), SIGHTED_ANSWERED);
	}
	duplicates_advance(duplicates, 5 * MINUTE);
	assert_false(duplicates_contains(duplicates, 1));
	duplicates_free(duplicates);
}

static void
an_undelivered_reply_outlasts_others(void **state)
{
	const struct cached_reply undelivered = { .bytes = answer, .undelivered = true };
	struct duplicates *duplicates = duplicates_new();

	(void)state;
	for (uint64_t call = 1; call <= 3; call++) {
		look(duplicates, call, 1, true);
		duplicates_settle(duplicates, call, &undelivered, now);
	}
	carry_out(duplicates, 4, 50000, false);
	assert_int_equal(look(duplicates, 1, 2, true), SIGHTED_ANSWERED);
	duplicates_advance(duplicates, 15 * MINUTE - 1);
	assert_false(duplicates_contains(duplicates, 1)); /* it has been delivered since */
	assert_int_equal(look(duplicates, 2, 2, true), SIGHTED_ANSWERED);
	duplicates_advance(duplicates, 1);
	assert_false(duplicates_contains(duplicates, 3));
	duplicates_free(duplicates);
}

static void
replies_that_a_connection_did_not_write_are_undelivered(void **state)
{
	struct duplicates *duplicates = duplicates_new();

	(void)state;
	carry_out(duplicates, 1, 1, false);
	now += SECOND;
	carry_out(duplicates, 2, 3, false);
	carry_out(duplicates, 4, 4, true);
	look(duplicates, 3, 2, true);
	duplicates_mark_undelivered(duplicates, 1, now);
	duplicates_advance(duplicates, 10 * MINUTE);
	for (uint64_t call = 1; call <= 4; call++)
		assert_int_equal(duplicates_contains(duplicates, call), call == 2 || call == 4);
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
		cmocka_unit_test(a_reply_expires_and_a_pending_call_does_not),
		cmocka_unit_test(a_reply_lasts_while_the_client_retransmits),
		cmocka_unit_test(an_undelivered_reply_outlasts_others),
		cmocka_unit_test(replies_that_a_connection_did_not_write_are_undelivered),
		cmocka_unit_test(a_call_is_its_xid_caller_and_arguments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
