/*
 * Tests the orders of events in unstable.c that a scenario cannot arrange. The scenarios and the
 * simulation cover the rest.
 */
#include "tests/unit/nfs/check.h"

#include "proxy/lib/clock.h"
#include "proxy/writes/unstable.h"

#define NOW (10 * SECOND)
#define NODE_VERIFIER 5

static struct config_export config = { .name = "/data" };
static struct export export = { .config = &config };
static struct mem_budget budget;
static void *memory;
static struct write_state state;
static struct unstable *unstable;

struct test_write {
	struct request request;
	struct unstable_change change;
	uint32_t file;
};

static int
set_up(void **unused)
{
	(void)unused;
	memory = calloc(1, write_state_size());
	state = write_state_open(memory, 1);
	mem_budget_init(&budget, 1 << 30);
	unstable = unstable_new(&export, 0, &budget, &state);
	return 0;
}

static int
tear_down(void **unused)
{
	(void)unused;
	unstable_free(unstable);
	write_state_close(&state);
	free(memory);
	return budget.used != 0;
}

static bool
begin_write(struct test_write *write, uint32_t file, char *data)
{
	uint32_t count = (uint32_t)strlen(data);

	*write = (struct test_write){ .request.call.proc = &procs[NFS3_WRITE], .file = file };
	write->request.call.args.write = (WRITE3args){ .file = { { 4, (char *)&write->file } },
						       .count = count,
						       .data = { count, data } };
	return unstable_begin_change(unstable, &write->change, &write->request.call, NOW);
}

static void
acknowledge(struct request *request, uint64_t verifier)
{
	WRITE3resok *result = &request->reply.results.write.WRITE3res_u.resok;

	result->count = request->call.args.write.count;
	result->committed = request->call.args.write.stable;
	memcpy(result->verf, &verifier, sizeof(verifier));
}

static void
end_write(struct test_write *write, uint32_t node)
{
	write->request.reply_node = node;
	acknowledge(&write->request, NODE_VERIFIER);
	unstable_end_change(unstable, &write->change, &write->request, NOW);
}

static bool
take_job(struct unstable_job *job)
{
	*job = (struct unstable_job){ 0 };
	return unstable_take_job(unstable, (struct unstable_job_mask){ true, true }, job);
}

static void
end_commit_job(struct unstable_job *job, uint64_t verifier)
{
	assert_int_equal(job->request.call.proc->id, NFS3_COMMIT);
	memcpy(job->request.reply.results.commit.COMMIT3res_u.resok.verf, &verifier,
	       sizeof(verifier));
	unstable_end_job(unstable, job, NOW);
}

/* Leaves "old" lost by node 1, a client's COMMIT waiting for it, and `second` in flight. */
static void
lose_batch_during_second_write(struct test_write *second, char *data,
			       struct unstable_waiter *waiter)
{
	struct test_write first, third;
	struct unstable_job job;

	assert_true(begin_write(&first, 1, "old"));
	end_write(&first, 1);
	assert_true(begin_write(second, 1, data));
	assert_true(unstable_begin_commit(unstable, waiter, &second->request.call));
	assert_false(begin_write(&third, 1, "x"));
	assert_true(take_job(&job));
	end_commit_job(&job, NODE_VERIFIER + 1);
}

static void
no_rewrite_overlaps_a_write_in_flight(void **unused)
{
	struct unstable_waiter waiter;
	struct unstable_job job;
	struct test_write second;

	(void)unused;
	lose_batch_during_second_write(&second, "n", &waiter);
	assert_false(take_job(&job));
	second.request.call.args.write.stable = FILE_SYNC;
	end_write(&second, 2);

	assert_true(take_job(&job));
	assert_int_equal(job.request.call.args.write.offset, 1);
	assert_int_equal(job.request.call.args.write.count, 2);
	assert_memory_equal(job.request.call.args.write.data.data_val, "ld", 2);
	assert_false(unstable_end_commit(unstable, &waiter, false));
	acknowledge(&job.request, NODE_VERIFIER);
	unstable_end_job(unstable, &job, NOW);
	assert_true(unstable_end_commit(unstable, &waiter, false));
}

static void
a_commit_waits_for_the_bytes_that_have_replaced_its_own(void **unused)
{
	struct unstable_waiter waiter;
	struct unstable_job job;
	struct test_write second;

	(void)unused;
	lose_batch_during_second_write(&second, "new", &waiter);
	end_write(&second, 2);
	assert_false(unstable_end_commit(unstable, &waiter, false));
	assert_true(take_job(&job));
	assert_int_equal(job.request.route.only_node, 2);
	end_commit_job(&job, NODE_VERIFIER);
	assert_true(unstable_end_commit(unstable, &waiter, false));
}

static void
a_write_is_sent_file_sync_when_no_record_is_free(void **unused)
{
	uint32_t free_records = shm_table_free_count(state.unstable);
	struct test_write write;

	(void)unused;
	for (uint32_t file = 0; file <= free_records; file++) {
		assert_true(begin_write(&write, file, "x"));
		assert_int_equal(write.request.call.args.write.stable,
				 file < free_records ? UNSTABLE : FILE_SYNC);
		end_write(&write, 1);
	}
	assert_int_equal(unstable_flush_node(unstable, 1), free_records);
}

static void
a_stale_file_gets_a_second_commit_before_its_batch_is_freed(void **unused)
{
	struct unstable_job job;
	struct test_write write;

	(void)unused;
	for (int is_back = 0; is_back < 2; is_back++) {
		uint64_t verifier = unstable_verifier(unstable);

		assert_true(begin_write(&write, 1, "x"));
		end_write(&write, 1);
		unstable_flush_node(unstable, 1);
		assert_true(take_job(&job));
		reply_set_status(&job.request.reply, NFS3ERR_STALE);
		unstable_end_job(unstable, &job, NOW);
		assert_false(take_job(&job));

		unstable_tick(unstable, NOW + (2 + is_back) * MINUTE);
		assert_true(take_job(&job));
		reply_set_status(&job.request.reply, is_back ? NFS3_OK : NFS3ERR_STALE);
		end_commit_job(&job, NODE_VERIFIER + 1);
		assert_int_equal(unstable_verifier(unstable), verifier + is_back);
		assert_int_equal(shm_table_free_count(state.unstable), 16384);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(no_rewrite_overlaps_a_write_in_flight),
		TEST(a_commit_waits_for_the_bytes_that_have_replaced_its_own),
		TEST(a_stale_file_gets_a_second_commit_before_its_batch_is_freed),
		TEST(a_write_is_sent_file_sync_when_no_record_is_free),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
