/* Tests lookups, eviction and lifetimes in the duplicate request cache. */
#include "tests/unit/nfs/check.h"

#include "proxy/front/drc.h"
#include "proxy/lib/clock.h"

static const struct iovec reply_bytes = { "yes", 4 };
static int64_t now;

static enum drc_status
lookup(struct drc *drc, uint64_t call, uint64_t conn_serial, bool insert)
{
	struct buffer *reply = NULL;
	enum drc_status status = drc_lookup(drc, call, conn_serial, insert, &reply, now);

	if (status == DRC_REPLIED) {
		assert_string_equal(reply->data, "yes");
		buffer_release(reply);
	}
	return status;
}

static void
execute_calls(struct drc *drc, uint64_t first, uint64_t last, bool is_write)
{
	for (uint64_t call = first; call <= last; call++) {
		assert_int_equal(lookup(drc, call, 1, true), DRC_NEW);
		drc_complete(drc, call, &(struct drc_reply){ reply_bytes, is_write, false }, now);
	}
}

static void
a_call_is_known_on_any_connection(void **state)
{
	struct drc *drc = drc_new();

	(void)state;
	assert_int_equal(lookup(drc, 7, 1, false), DRC_NEW);
	assert_int_equal(lookup(drc, 7, 1, true), DRC_NEW);
	assert_int_equal(lookup(drc, 7, 1, true), DRC_IN_PROGRESS_SAME_CONN);
	assert_int_equal(lookup(drc, 7, 2, true), DRC_IN_PROGRESS);
	drc_complete(drc, 7, NULL, now);
	execute_calls(drc, 7, 7, false);
	assert_int_equal(lookup(drc, 7, 3, true), DRC_REPLIED);
	drc_free(drc);
}

static void
writes_evict_only_writes(void **state)
{
	struct drc *drc = drc_new();

	(void)state;
	execute_calls(drc, 1, 1, false);
	execute_calls(drc, 2, 50000, true);
	assert_int_equal(lookup(drc, 1, 1, false), DRC_REPLIED);
	assert_int_equal(lookup(drc, 2, 1, false), DRC_NEW);
	assert_int_equal(lookup(drc, 42000, 1, false), DRC_REPLIED);
	execute_calls(drc, 50001, 80000, false);
	assert_int_equal(lookup(drc, 1, 1, false), DRC_NEW);
	drc_free(drc);
}

static void
a_reply_expires_and_a_pending_call_does_not(void **state)
{
	struct drc *drc = drc_new();

	(void)state;
	execute_calls(drc, 1, 1, false);
	execute_calls(drc, 2, 2, true);
	lookup(drc, 3, 1, true);
	drc_advance_clock(drc, 5 * MINUTE - 1);
	assert_true(drc_contains(drc, 1) && drc_contains(drc, 2));
	drc_advance_clock(drc, 1);
	execute_calls(drc, 1, 2, false);
	drc_advance_clock(drc, 60 * MINUTE);
	assert_int_equal(lookup(drc, 3, 2, true), DRC_IN_PROGRESS);
	drc_complete(drc, 3, &(struct drc_reply){ .bytes = reply_bytes }, now);
	drc_advance_clock(drc, 5 * MINUTE - 1);
	assert_int_equal(lookup(drc, 3, 2, true), DRC_REPLIED);
	drc_free(drc);
}

static void
a_reply_lasts_while_the_client_retransmits(void **state)
{
	struct drc *drc = drc_new();

	(void)state;
	execute_calls(drc, 1, 1, false);
	for (int i = 0; i < 100; i++) {
		drc_advance_clock(drc, (i % 3 + 1) * MINUTE); /* as Linux backs off */
		assert_int_equal(lookup(drc, 1, 1, true), DRC_REPLIED);
	}
	drc_advance_clock(drc, 5 * MINUTE);
	assert_false(drc_contains(drc, 1));
	drc_free(drc);
}

static void
an_undelivered_reply_outlasts_others(void **state)
{
	const struct drc_reply undelivered = { .bytes = reply_bytes, .undelivered = true };
	struct drc *drc = drc_new();

	(void)state;
	for (uint64_t call = 1; call <= 3; call++) {
		lookup(drc, call, 1, true);
		drc_complete(drc, call, &undelivered, now);
	}
	execute_calls(drc, 4, 50000, false);
	assert_int_equal(lookup(drc, 1, 2, true), DRC_REPLIED);
	drc_advance_clock(drc, 15 * MINUTE - 1);
	assert_false(drc_contains(drc, 1)); /* its reply has been delivered since */
	assert_int_equal(lookup(drc, 2, 2, true), DRC_REPLIED);
	drc_advance_clock(drc, 1);
	assert_false(drc_contains(drc, 3));
	drc_free(drc);
}

static void
replies_that_a_connection_did_not_write_are_undelivered(void **state)
{
	struct drc *drc = drc_new();

	(void)state;
	execute_calls(drc, 1, 1, false);
	now += SECOND;
	execute_calls(drc, 2, 3, false);
	execute_calls(drc, 4, 4, true);
	lookup(drc, 3, 2, true);
	drc_mark_undelivered(drc, 1, now);
	drc_advance_clock(drc, 10 * MINUTE);
	for (uint64_t call = 1; call <= 4; call++)
		assert_int_equal(drc_contains(drc, call), call == 2 || call == 4);
	drc_free(drc);
}

static uint64_t
fingerprint(uint32_t xid, uint32_t procedure, uint32_t uid, struct words words)
{
	struct rpc_header header = { .xid = xid, .procedure = procedure, .size = 4 };
	struct buffer *record = buffer_of(&words);
	uint64_t result = drc_fingerprint(&header, &(struct credential){ .uid = uid }, record);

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
		cmocka_unit_test(writes_evict_only_writes),
		cmocka_unit_test(a_reply_expires_and_a_pending_call_does_not),
		cmocka_unit_test(a_reply_lasts_while_the_client_retransmits),
		cmocka_unit_test(an_undelivered_reply_outlasts_others),
		cmocka_unit_test(replies_that_a_connection_did_not_write_are_undelivered),
		cmocka_unit_test(a_call_is_its_xid_caller_and_arguments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
