#include "proxy/router/commit.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"

/* A client that never commits a file would fill the ledger, so after this long we do. */
#define NEGLECT MINUTE
#define MAX_OWN_COMMITS 64

/* A verifier that changes this often has the client write the same data again for ever. */
#define CHURN_CHANGES 16
#define CHURN_WINDOW (30 * SECOND)
#define CHURN_REMEDY (10 * MINUTE)

struct commit_stage {
	struct stage stage;
	struct ledger *ledger;
	unsigned own_commits;

	uint64_t last_verifier, window_verifier;
	int64_t window_start;
	int64_t stable_until; /* 0 unless writes are being made stable */
};

/* One COMMIT, on its way to several nodes. */
struct fan {
	struct commit_stage *stage;
	struct request *request; /* NULL for one of our own */
	struct handle file;
	struct debt *debts;
	size_t count, pending;
	struct request parts[];
};

static uint64_t
read_verifier(const writeverf3 verf)
{
	uint64_t verifier;

	memcpy(&verifier, verf, sizeof(verifier));
	return verifier;
}

static void
write_verifier(writeverf3 verf, uint64_t verifier)
{
	memcpy(verf, &verifier, sizeof(verifier));
}

static void
on_written(struct request *request, void *context)
{
	struct commit_stage *stage = context;
	WRITE3resok *result = &request->reply.results.write.WRITE3res_u.resok;

	if (request_succeeded(request))
		write_verifier(result->verf,
			       result->committed == FILE_SYNC
				       ? ledger_verifier(stage->ledger)
				       : ledger_wrote(stage->ledger, &request->call.args.handle,
						      &request->call.caller, request->node,
						      read_verifier(result->verf), clock_now()));
	request_complete(request, request->outcome);
}

static void
on_committed(struct request *request, void *context)
{
	struct commit_stage *stage = context;

	if (request_succeeded(request))
		write_verifier(request->reply.results.commit.COMMIT3res_u.resok.verf,
			       ledger_verifier(stage->ledger));
	request_complete(request, request->outcome);
}

static bool
failed(const struct request *part)
{
	return part->outcome == OUTCOME_REPLIED && !request_succeeded(part);
}

static bool
is_newer(const fattr3 *a, const fattr3 *b)
{
	if (a == NULL || b == NULL)
		return a != NULL;
	return nfstime_compare(a->ctime, b->ctime) > 0;
}

/* A failure if there is one, else the latest view of the file; NULL if no node was reached. */
static struct request *
most_telling_part(struct fan *fan)
{
	const struct proc *proc = &procs[NFS3_COMMIT];
	struct request *best = NULL;

	for (struct request *part = fan->parts; part < fan->parts + fan->count; part++) {
		if (part->outcome == OUTCOME_STOPPED || failed(part))
			return part;
		if (part->outcome == OUTCOME_REPLIED &&
		    (best == NULL || is_newer(reply_attributes(&part->reply, proc),
					      reply_attributes(&best->reply, proc))))
			best = part;
	}
	return best;
}

static void
answer(struct fan *fan)
{
	struct request *request = fan->request, *part = most_telling_part(fan);

	reply_set_status(&request->reply, NFS3_OK);
	request->outcome = OUTCOME_REPLIED;
	if (part != NULL) {
		reply_move(&request->reply, &part->reply);
		request->outcome = part->outcome;
		request->note = part->note;
	}
	on_committed(request, fan->stage);
}

static void
release(struct fan *fan)
{
	if (--fan->pending > 0)
		return;
	if (fan->request != NULL)
		answer(fan);
	else
		fan->stage->own_commits--;
	for (size_t i = 0; i < fan->count; i++)
		request_clear(&fan->parts[i]);
	free(fan->debts);
	free(fan);
}

static void commit_neglected(struct commit_stage *stage, int64_t now);

static void
on_part_done(struct request *part, void *context)
{
	struct fan *fan = context;
	struct commit_stage *stage = fan->stage;
	bool goes_on = fan->request == NULL && part->outcome == OUTCOME_REPLIED;
	const struct debt *debt = &fan->debts[part - fan->parts];
	bool kept = request_succeeded(part) &&
		    read_verifier(part->reply.results.commit.COMMIT3res_u.resok.verf) ==
			    debt->node_verifier;
	bool removed = failed(part) && reply_status(&part->reply) == NFS3ERR_STALE;

	/*
	 * A client that is told of an error may commit again, so the debt stays. With nobody to
	 * tell, the data counts as lost, and the client meets the error as it writes again.
	 */
	if (!failed(part) || fan->request == NULL)
		ledger_settle(fan->stage->ledger, &part->call.args.handle, debt, !kept && !removed);
	release(fan);
	if (goes_on)
		commit_neglected(stage, clock_now());
}

/* Returns false if no node is owed a COMMIT for the file. */
static bool
fan_out(struct commit_stage *stage, const nfs_fh3 *file, const struct credential *caller,
	struct request *request)
{
	size_t count;
	struct debt *debts = ledger_debts(stage->ledger, file, &count);
	struct fan *fan;

	if (debts == NULL)
		return false;
	fan = must(calloc(1, sizeof(*fan) + count * sizeof(fan->parts[0])));
	fan->stage = stage;
	fan->request = request;
	fan->debts = debts;
	fan->count = count;
	fan->pending = count + 1;
	handle_set(&fan->file, file);
	stage->own_commits += request == NULL;
	for (size_t i = 0; i < count; i++) {
		struct request *part = &fan->parts[i];

		/* The whole file, as the ledger keeps no ranges. */
		part->call.proc = &procs[NFS3_COMMIT];
		part->call.args.commit = (COMMIT3args){ .file = handle_view(&fan->file) };
		part->call.caller = *caller;
		part->only_node = debts[i].node;
		request_pass(part, stage->stage.next, on_part_done, fan);
	}
	release(fan);
	return true;
}

static void
submit(struct stage *base, struct request *request)
{
	struct commit_stage *stage = CONTAINER_OF(base, struct commit_stage, stage);
	struct call *call = &request->call;

	if (call->proc->id == NFS3_WRITE) {
		if (stage->stable_until != 0 || ledger_full(stage->ledger))
			call->args.write.stable = FILE_SYNC;
		request_pass(request, base->next, on_written, stage);
	} else if (call->proc->id != NFS3_COMMIT) {
		request_pass(request, base->next, NULL, NULL);
	} else if (!fan_out(stage, &call->args.handle, &call->caller, request)) {
		request_pass(request, base->next, on_committed, stage);
	}
}

static void
watch_verifier(struct commit_stage *stage, int64_t now)
{
	uint64_t verifier = ledger_verifier(stage->ledger);

	if (now - stage->window_start >= CHURN_WINDOW) {
		stage->window_start = now;
		stage->window_verifier = stage->last_verifier;
	}
	if (now >= stage->stable_until)
		stage->stable_until = 0;
	if (verifier == stage->last_verifier)
		return;
	stage->last_verifier = verifier;
	if (verifier - stage->window_verifier < CHURN_CHANGES) {
		log_rarely("a node with uncommitted data has restarted or is out of reach; the "
			   "client will write that data again");
		return;
	}
	log_rarely("a node's write verifier keeps changing, so writes are made stable at once; are "
		   "two nodes joined with \"+\" in servers, or behind one address?");
	stage->stable_until = now + CHURN_REMEDY;
}

static void
commit_neglected(struct commit_stage *stage, int64_t now)
{
	struct credential writer;
	struct handle file;

	while (stage->own_commits < MAX_OWN_COMMITS &&
	       ledger_find_neglected(stage->ledger, now - NEGLECT, now, &file, &writer)) {
		nfs_fh3 view = handle_view(&file);

		fan_out(stage, &view, &writer, NULL);
	}
}

static void
tick(struct stage *base, int64_t now)
{
	struct commit_stage *stage = CONTAINER_OF(base, struct commit_stage, stage);

	watch_verifier(stage, now);
	commit_neglected(stage, now);
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct commit_stage, stage));
}

struct stage *
commit_stage_new(struct ledger *ledger, struct stage *next)
{
	struct commit_stage *stage = NEW(struct commit_stage);

	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->ledger = ledger;
	stage->last_verifier = stage->window_verifier = ledger_verifier(ledger);
	return &stage->stage;
}
