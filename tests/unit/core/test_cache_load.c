/* Tests that a cache load finds its stage, and reports its result. */
#include "tests/unit/nfs/check.h"

#include "proxy/core/cache_load.h"

static const struct credential caller = { .uid = 1000 };
static const struct load_args warm_up = {
	.caller = &caller, .offset = 8, .count = 4, .purpose = PURPOSE_WARM
};

static void
on_loaded(void *context, const struct load_args *args, struct load_result result)
{
	assert_int_equal(args->count, warm_up.count);
	*(struct load_result *)context = result;
}

/* Fails the load with the error of a child call. */
static void
deny_load(struct stage *stage, struct cache_load *load)
{
	struct request *access = request_child(&load->parent, NFS3_ACCESS);

	(void)stage;
	assert_int_equal(access->call.caller.uid, caller.uid);
	assert_int_equal(access->origin.purpose, PURPOSE_WARM);
	access->outcome = OUTCOME_STOPPED;
	assert_int_equal(cache_load_failure(access).status, LOAD_STOPPED);
	access->outcome = OUTCOME_REPLIED;
	reply_set_status(&access->reply, NFS3ERR_ACCES);
	cache_load_complete(load, cache_load_failure(access));
	request_free(access);
}

static void
a_load_goes_to_the_first_stage_that_takes_loads(void **state)
{
	struct stage lower = { .load = deny_load }, upper = { .next = &lower };
	struct load_result result = { 0 };

	(void)state;
	cache_load_start(&upper, &warm_up, on_loaded, &result);
	assert_int_equal(result.status, LOAD_FAILED);
	assert_int_equal(result.error, NFS3ERR_ACCES);

	lower.load = NULL;
	cache_load_start(&upper, &warm_up, on_loaded, &result);
	assert_int_equal(result.status, LOAD_NOT_CACHED);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_load_goes_to_the_first_stage_that_takes_loads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
