#include "proxy/writes/commit_stage.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/*
 * These limit the jobs that one worker has in flight. A COMMIT that a client waits for is sent even
 * beyond the limit.
 */
#define MAX_BACKGROUND_COMMITS 256
#define MAX_REWRITES 8

struct commit_stage {
	struct stage stage;
	struct unstable *unstable;
	TAILQ_HEAD(commit_ctx_queue, commit_ctx) waiting_changes, waiting_commits;
	unsigned commit_jobs, rewrite_jobs;
	bool running, run_again;
};

/* This is the stage's state for a client's WRITE, truncation or COMMIT. */
struct commit_ctx {
	TAILQ_ENTRY(commit_ctx) entry;
	struct commit_stage *stage;
	struct request *request;
	union {
		struct unstable_change change;
		struct unstable_waiter waiter;
	};
};

static void run_queues(struct commit_stage *stage);

static void
complete_request(struct commit_ctx *ctx, enum request_outcome outcome)
{
	struct request *request = ctx->request;

	free(ctx);
	request_complete(request, outcome);
}

static void
on_job_done(struct request *request, void *context)
{
	struct unstable_job *job = CONTAINER_OF(request, struct unstable_job, request);
	struct commit_stage *stage = context;
	bool stopped = request->outcome == OUTCOME_STOPPED;

	if (job->extent != NULL)
		stage->rewrite_jobs--;
	else
		stage->commit_jobs--;
	unstable_end_job(stage->unstable, job, clock_now());
	request_clear(request);
	free(job);
	if (!stopped)
		run_queues(stage);
}

static void
start_jobs(struct commit_stage *stage)
{
	while (unstable_has_jobs(stage->unstable)) {
		struct unstable_job_mask allowed = { stage->commit_jobs < MAX_BACKGROUND_COMMITS,
						     stage->rewrite_jobs < MAX_REWRITES };
		struct unstable_job *job = NEW(struct unstable_job);

		if (!unstable_take_job(stage->unstable, allowed, job)) {
			free(job);
			return;
		}
		if (job->extent != NULL)
			stage->rewrite_jobs++;
		else
			stage->commit_jobs++;
		request_submit(&job->request, stage->stage.next, on_job_done, stage);
	}
}

static void
on_change_reply(struct request *request, void *context)
{
	struct commit_ctx *ctx = context;
	struct commit_stage *stage = ctx->stage;
	enum request_outcome outcome = request->outcome;

	unstable_end_change(stage->unstable, &ctx->change, request, clock_now());
	complete_request(ctx, outcome);
	if (outcome != OUTCOME_STOPPED && unstable_has_jobs(stage->unstable))
		run_queues(stage);
}

static void
send_or_queue_change(struct commit_ctx *ctx)
{
	struct commit_stage *stage = ctx->stage;

	if (unstable_begin_change(stage->unstable, &ctx->change, &ctx->request->call, clock_now()))
		request_submit(ctx->request, stage->stage.next, on_change_reply, ctx);
	else
		TAILQ_INSERT_TAIL(&stage->waiting_changes, ctx, entry);
}

static void
set_verifier(const struct commit_stage *stage, struct reply *commit)
{
	uint64_t verifier = unstable_verifier(stage->unstable);

	if (reply_status(commit) == NFS3_OK)
		memcpy(commit->results.commit.COMMIT3res_u.resok.verf, &verifier, sizeof(verifier));
}

static void
complete_or_queue_commit(struct commit_ctx *ctx)
{
	struct commit_stage *stage = ctx->stage;

	if (!unstable_end_commit(stage->unstable, &ctx->waiter, false)) {
		TAILQ_INSERT_TAIL(&stage->waiting_commits, ctx, entry);
		return;
	}
	reply_move(&ctx->request->reply, &ctx->waiter.reply);
	set_verifier(stage, &ctx->request->reply);
	ctx->request->trace = ctx->waiter.trace;
	complete_request(ctx, OUTCOME_REPLIED);
}

static void
retry_each(struct commit_ctx_queue *queue, void (*retry)(struct commit_ctx *))
{
	struct commit_ctx_queue due = TAILQ_HEAD_INITIALIZER(due);
	struct commit_ctx *ctx;

	TAILQ_CONCAT(&due, queue, entry);
	while ((ctx = TAILQ_FIRST(&due)) != NULL) {
		TAILQ_REMOVE(&due, ctx, entry);
		retry(ctx);
	}
}

/*
 * Starts the jobs that are due, and retries the waiting calls. A job may complete at once and call
 * this function again, which then only sets `run_again`.
 */
static void
run_queues(struct commit_stage *stage)
{
	stage->run_again = true;
	if (stage->running)
		return;
	stage->running = true;
	while (stage->run_again) {
		stage->run_again = false;
		start_jobs(stage);
		retry_each(&stage->waiting_commits, complete_or_queue_commit);
		retry_each(&stage->waiting_changes, send_or_queue_change);
	}
	stage->running = false;
}

static void
on_commit_reply(struct request *request, void *stage)
{
	if (request->outcome == OUTCOME_REPLIED)
		set_verifier(stage, &request->reply);
	request_complete(request, request->outcome);
}

static void
submit_commit(struct commit_ctx *ctx)
{
	struct commit_stage *stage = ctx->stage;
	struct request *request = ctx->request;

	if (unstable_begin_commit(stage->unstable, &ctx->waiter, &request->call)) {
		TAILQ_INSERT_TAIL(&stage->waiting_commits, ctx, entry);
		run_queues(stage);
	} else {
		free(ctx);
		request_submit(request, stage->stage.next, on_commit_reply, stage);
	}
}

static bool
changes_data(const struct call *call)
{
	return call->proc->id == NFS3_WRITE ||
	       (call->proc->id == NFS3_SETATTR && call->args.setattr.new_attributes.size.set_it);
}

static void
submit(struct stage *base, struct request *request)
{
	bool is_commit = request->call.proc->id == NFS3_COMMIT;
	struct commit_ctx *ctx;

	if (!is_commit && !changes_data(&request->call)) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	ctx = must(malloc(sizeof(*ctx)));
	ctx->stage = CONTAINER_OF(base, struct commit_stage, stage);
	ctx->request = request;
	if (is_commit)
		submit_commit(ctx);
	else
		send_or_queue_change(ctx);
}

/* Other workers' jobs may have freed memory, or committed batches that a COMMIT here waits for. */
static void
tick(struct stage *base, int64_t now)
{
	struct commit_stage *stage = CONTAINER_OF(base, struct commit_stage, stage);

	unstable_tick(stage->unstable, now);
	run_queues(stage);
}

static void
stop_change(struct commit_ctx *ctx)
{
	complete_request(ctx, OUTCOME_STOPPED);
}

static void
stop_commit(struct commit_ctx *ctx)
{
	unstable_end_commit(ctx->stage->unstable, &ctx->waiter, true);
	complete_request(ctx, OUTCOME_STOPPED);
}

static void
destroy(struct stage *base)
{
	struct commit_stage *stage = CONTAINER_OF(base, struct commit_stage, stage);

	retry_each(&stage->waiting_changes, stop_change);
	retry_each(&stage->waiting_commits, stop_commit);
	free(stage);
}

struct stage *
commit_stage_new(struct unstable *unstable, struct stage *next)
{
	struct commit_stage *stage = NEW(struct commit_stage);

	stage->stage =
		(struct stage){ .submit = submit, .tick = tick, .destroy = destroy, .next = next };
	stage->unstable = unstable;
	TAILQ_INIT(&stage->waiting_changes);
	TAILQ_INIT(&stage->waiting_commits);
	return &stage->stage;
}
