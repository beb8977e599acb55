#include "tests/unit/nfs/check.h"

#include "proxy/base/clock.h"
#include "proxy/router/commit.h"

#define OURS 500

static const nfs_fh3 file = { { 4, "file" } };
static const struct credential writer = { .uid = 1000 };

/* Stands for the router and the nodes. A node's verifier is ten times its number. */
static struct nas {
	struct stage stage;
	uint32_t troubled_node;
	enum outcome outcome;
	nfsstat3 status;
	uint64_t verifier;
	unsigned committed; /* a bit for each node */
} nas;

static void
serve(struct stage *stage, struct request *request)
{
	WRITE3resok *written = &request->reply.results.write.WRITE3res_u.resok;
	bool troubled = request->only_node == nas.troubled_node;
	uint64_t verifier = troubled ? nas.verifier : UINT64_C(10) * request->only_node;

	(void)stage;
	assert_int_equal(request->call.caller.uid, writer.uid);
	request->node = request->only_node;
	request->reply.results.status = troubled ? nas.status : NFS3_OK;
	if (request->call.proc->id == NFS3_WRITE) {
		written->committed = request->call.args.write.stable;
		memcpy(written->verf, &verifier, sizeof(verifier));
	} else {
		nas.committed |= 1U << request->node;
		memcpy(request->reply.results.commit.COMMIT3res_u.resok.verf, &verifier,
		       sizeof(verifier));
	}
	request_complete(request, troubled ? nas.outcome : OUTCOME_REPLIED);
}

static void
keep(struct request *request, void *context)
{
	assert_int_equal(request->outcome, OUTCOME_REPLIED);
	*(union proc_results *)context = request->reply.results;
	request_free(request);
}

static union proc_results
ask(struct stage *stage, unsigned proc, uint32_t node)
{
	struct request *request = request_new(proc, &writer);
	union proc_results results = { .status = NFS3ERR_SERVERFAULT };

	request->call.args.handle = file;
	request->only_node = node;
	request_pass(request, stage, keep, &results);
	return results;
}

static struct stage *
start(struct ledger *ledger)
{
	nas = (struct nas){ .stage.submit = serve, .troubled_node = UINT32_MAX };
	return commit_stage_new(ledger, &nas.stage);
}

static size_t
debts_of(struct ledger *ledger)
{
	size_t count;

	free(ledger_debts(ledger, &file, &count));
	return count;
}

static void
a_commit_reaches_every_node_and_tells_of_loss(void **state)
{
	static const struct {
		enum outcome outcome;
		nfsstat3 status;
		uint64_t theirs, ours;
		size_t left;
	} rows[] = {
		{ OUTCOME_REPLIED, NFS3_OK, 20, OURS, 0 },
		{ OUTCOME_REPLIED, NFS3_OK, 21, OURS + 1, 0 },
		{ OUTCOME_NOT_SENT, NFS3_OK, 20, OURS + 1, 0 },
		{ OUTCOME_UNKNOWN, NFS3_OK, 20, OURS + 1, 0 },
		{ OUTCOME_REPLIED, NFS3ERR_NOSPC, 20, OURS, 1 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		struct ledger *ledger = ledger_new(OURS);
		struct stage *stage = start(ledger);
		union proc_results results;

		for (uint32_t node = 1; node <= 2; node++) {
			results = ask(stage, NFS3_WRITE, node);
			assert_memory_equal(results.write.WRITE3res_u.resok.verf,
					    &(uint64_t){ OURS }, 8);
		}
		nas =
			(struct nas){ nas.stage,      2, rows[i].outcome, rows[i].status,
				      rows[i].theirs, 0 };
		results = ask(stage, NFS3_COMMIT, NODE_ANY);
		assert_int_equal(nas.committed, 1 << 1 | 1 << 2);
		assert_int_equal(results.status, rows[i].status);
		if (results.status == NFS3_OK)
			assert_memory_equal(results.commit.COMMIT3res_u.resok.verf, &rows[i].ours,
					    8);
		assert_int_equal(debts_of(ledger), rows[i].left);
		stage->destroy(stage);
		ledger_free(ledger);
	}
}

static void
a_write_during_a_commit_stays_owed(void **state)
{
	struct ledger *ledger = ledger_new(OURS);
	struct debt *debts;
	size_t count;

	(void)state;
	ledger_wrote(ledger, &file, &writer, 1, 10, 1);
	debts = ledger_debts(ledger, &file, &count);
	assert_int_equal(ledger_wrote(ledger, &file, &writer, 1, 10, 2), OURS);
	ledger_settle(ledger, &file, debts, false);
	assert_int_equal(debts_of(ledger), 1);
	free(debts);
	ledger_free(ledger);
}

static void
a_restart_changes_the_verifier_once(void **state)
{
	struct ledger *ledger = ledger_new(OURS);
	nfs_fh3 other = { { 5, "other" } };

	(void)state;
	ledger_wrote(ledger, &file, &writer, 1, 10, 1);
	ledger_wrote(ledger, &other, &writer, 1, 10, 1);
	assert_int_equal(ledger_wrote(ledger, &file, &writer, 1, 11, 2), OURS + 1);
	assert_int_equal(ledger_wrote(ledger, &other, &writer, 1, 11, 2), OURS + 1);
	ledger_free(ledger);
}

static void
a_neglected_file_is_committed_as_its_writer(void **state)
{
	struct ledger *ledger = ledger_new(OURS);
	struct stage *stage = start(ledger);

	(void)state;
	ledger_wrote(ledger, &file, &writer, 1, 10, SECOND);
	stage->tick(stage, MINUTE);
	assert_int_equal(nas.committed, 0);
	stage->tick(stage, MINUTE + 2 * SECOND);
	assert_int_equal(nas.committed, 1 << 1);
	assert_int_equal(debts_of(ledger), 0);
	assert_int_equal(ledger_verifier(ledger), OURS);
	stage->destroy(stage);
	ledger_free(ledger);
}

static void
a_neglected_file_that_was_removed_is_no_loss(void **state)
{
	static const nfsstat3 statuses[] = { NFS3ERR_STALE, NFS3ERR_NOSPC };

	(void)state;
	for (size_t lost = 0; lost < COUNT(statuses); lost++) {
		struct ledger *ledger = ledger_new(OURS);
		struct stage *stage = start(ledger);

		nas.troubled_node = 1;
		nas.outcome = OUTCOME_REPLIED;
		nas.status = statuses[lost];
		ledger_wrote(ledger, &file, &writer, 1, 10, SECOND);
		stage->tick(stage, 2 * MINUTE);
		assert_int_equal(debts_of(ledger), 0);
		assert_int_equal(ledger_verifier(ledger), OURS + lost);
		stage->destroy(stage);
		ledger_free(ledger);
	}
}

static void
a_full_ledger_makes_writes_stable(void **state)
{
	struct ledger *ledger = ledger_new(OURS);
	struct stage *stage = start(ledger);

	(void)state;
	for (uint32_t i = 0; i < 8192; i++) {
		assert_false(ledger_full(ledger));
		ledger_wrote(ledger, &(nfs_fh3){ { sizeof(i), (char *)&i } }, &writer, 1, 10,
			     SECOND);
	}
	assert_int_equal(ask(stage, NFS3_WRITE, 1).write.WRITE3res_u.resok.committed, FILE_SYNC);
	assert_int_equal(debts_of(ledger), 0);
	stage->tick(stage, 2 * MINUTE);
	assert_int_equal(ask(stage, NFS3_WRITE, 1).write.WRITE3res_u.resok.committed, UNSTABLE);
	assert_int_equal(debts_of(ledger), 1);
	stage->destroy(stage);
	ledger_free(ledger);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_commit_reaches_every_node_and_tells_of_loss),
		cmocka_unit_test(a_write_during_a_commit_stays_owed),
		cmocka_unit_test(a_restart_changes_the_verifier_once),
		cmocka_unit_test(a_neglected_file_is_committed_as_its_writer),
		cmocka_unit_test(a_neglected_file_that_was_removed_is_no_loss),
		cmocka_unit_test(a_full_ledger_makes_writes_stable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
