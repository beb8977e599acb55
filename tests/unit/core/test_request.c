/* Tests what a child request inherits, what a reset keeps, and what a request owns. */
#include "tests/unit/nfs/check.h"

#include "proxy/core/request.h"

static const struct credential caller = { .uid = 1000 };

static void
a_child_inherits_only_the_caller_and_the_origin(void **state)
{
	struct request *parent = request_new(NFS3_CREATE, &caller), *child;

	(void)state;
	parent->origin = (struct request_origin){ PURPOSE_WARM, 4096, true };
	parent->xid = 7;
	parent->bypass_cache = parent->is_internal = true;
	parent->route.only_node = 2;
	parent->mutation = (struct request_mutation){ .fingerprint = 9, .in_doubt = true };
	child = request_child(parent, NFS3_LOOKUP);
	assert_int_equal(child->call.proc->id, NFS3_LOOKUP);
	assert_int_equal(child->call.caller.uid, caller.uid);
	assert_int_equal(child->origin.purpose, PURPOSE_WARM);
	assert_int_equal(child->origin.refusable_bytes, 4096);
	assert_true(child->origin.contended);
	assert_int_equal(child->xid, 0);
	assert_int_equal(child->route.only_node, NODE_ANY);
	assert_int_equal(child->mutation.fingerprint, 0);
	assert_false(child->bypass_cache || request_needs_final_reply(child));
	request_free(child);
	request_free(parent);
}

static void
a_reset_drops_the_xid_and_the_reply_but_not_the_doubt(void **state)
{
	struct request *request = request_new(NFS3_REMOVE, &caller);

	(void)state;
	request->xid = 7;
	request->mutation.in_doubt = true;
	reply_set_record(&request->reply, buffer_new(1));
	request_reset(request);
	assert_int_equal(request->xid, 0);
	assert_null(request->reply.record);
	assert_true(request_needs_final_reply(request));
	request_free(request);
}

static void
all_stages_get_the_same_name_handles(void **state)
{
	struct request request;
	const struct handle *first;

	(void)state;
	request_init(&request, NFS3_WRITE, &caller);
	request_want_name_handles(&request);
	assert_null(request.mutation.name_handles);

	request_init(&request, NFS3_RENAME, &caller);
	request_want_name_handles(&request);
	first = request.mutation.name_handles;
	assert_int_equal(first[0].size + first[1].size, 0);
	request_want_name_handles(&request);
	assert_ptr_equal(request.mutation.name_handles, first);
	request_clear(&request);
	assert_null(request.mutation.name_handles);
}

static void
background_calls_of_any_stage_keep_the_ticks_fast(void **state)
{
	struct stage lower = { .background_calls = 1 }, upper = { .next = &lower };

	(void)state;
	assert_true(stages_have_background_calls(&upper));
	lower.background_calls = 0;
	assert_false(stages_have_background_calls(&upper));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_child_inherits_only_the_caller_and_the_origin),
		cmocka_unit_test(a_reset_drops_the_xid_and_the_reply_but_not_the_doubt),
		cmocka_unit_test(all_stages_get_the_same_name_handles),
		cmocka_unit_test(background_calls_of_any_stage_keep_the_ticks_fast),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
