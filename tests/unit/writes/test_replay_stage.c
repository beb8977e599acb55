/* Tests which mutations queue behind held calls. The scenarios cover the rest of the stage. */
#include "tests/unit/nfs/check.h"

#include "proxy/writes/replay_stage.h"

static struct request *sent;

static void
record_request(struct stage *stage, struct request *request)
{
	(void)stage;
	sent = request;
}

static void
ignore_result(struct request *request, void *context)
{
	(void)request, (void)context;
}

static bool
is_sent_at_once(struct request *request, struct stage *stage)
{
	sent = NULL;
	request_submit(request, stage, ignore_result, NULL);
	return sent == request;
}

/* After a short reply, the slice stage submits the same request again for the rest. */
static void
the_rest_of_a_write_in_doubt_stays_ahead_of_held_calls(void **unused)
{
	const struct call call = { .proc = &procs[NFS3_WRITE],
				   .args.write = { { { 1, "f" } }, 0, 2, .data = { 2, "ab" } } };
	const struct fence_subject later = { 1, footprint_of(&call), &call, false };
	struct request write = { .call = call }, new_write = { .call = call };
	struct export export = { .config = &(struct config_export){ 0 } };
	void *memory = calloc(1, write_state_size());
	struct write_state state = write_state_open(memory, 1);
	struct held_calls *held = held_calls_new();
	struct held_mutation held_write = { .subject = &later };
	struct stage router = { .submit = record_request }, *stage;
	struct mem_budget budget;

	(void)unused;
	mem_budget_init(&budget, 1 << 30);
	export.fences = fences_new(&export, state.mutations, NULL, clock_now());
	stage = replay_stage_new(&export, held, NULL, &budget, &router);

	assert_true(is_sent_at_once(&write, stage));
	request_complete(&write, OUTCOME_UNKNOWN);
	held_calls_add(held, &held_write);
	request_complete(&write, OUTCOME_REPLIED);
	request_reset(&write);
	assert_true(is_sent_at_once(&write, stage));
	request_complete(&write, OUTCOME_REPLIED);
	assert_false(is_sent_at_once(&new_write, stage));

	stage->next->destroy(stage->next);
	stage->destroy(stage);
	held_calls_free(held);
	fences_free(export.fences);
	write_state_close(&state);
	free(memory);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_rest_of_a_write_in_doubt_stays_ahead_of_held_calls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
