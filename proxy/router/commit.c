#include "proxy/router/commit.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"

/* In flight from one worker, not counting the COMMITs that clients wait for. */
#define MAX_BACKGROUND_COMMITS 256
#define MAX_REWRITES 8

struct commit_stage {
	struct stage stage;
	struct unstable *unstable;
	TAILQ_HEAD(held_queue, held_call) changes, commits; /* that wait */
	unsigned commit_jobs, rewrite_jobs;
	bool advancing, advance_again;
};

/* A client's WRITE, truncation or COMMIT. */
struct held_call {
	TAILQ_ENTRY(held_call) entry;
	struct commit_stage *stage;
	struct request *request;
	union {
		struct data_change change;
		struct commit_waiter waiter;
	};
};

static void advance(struct commit_stage *stage);

static void
finish(struct held_call *held, enum request_outcome request_outcome)
{
	struct request *request = held->request;

	free(held);
	request_complete(request, request_outcome);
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
		advance(stage);
}

static void
start_jobs(struct commit_stage *stage)
{
	while (unstable_has_jobs(stage->unstable)) {
		struct job_room room = { stage->commit_jobs < MAX_BACKGROUND_COMMITS,
					 stage->rewrite_jobs < MAX_REWRITES };
		struct unstable_job *job = NEW(struct unstable_job);

		if (!unstable_take_job(stage->unstable, room, job)) {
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
on_changed(struct request *request, void *context)
{
	struct held_call *held = context;
	struct commit_stage *stage = held->stage;
	enum request_outcome request_outcome = request->outcome;

	unstable_end_change(stage->unstable, &held->change, request, clock_now());
	finish(held, request_outcome);
	if (request_outcome != OUTCOME_STOPPED && unstable_has_jobs(stage->unstable))
		advance(stage);
}

static void
send_or_hold(struct held_call *held)
{
	struct commit_stage *stage = held->stage;

	if (unstable_begin_change(stage->unstable, &held->change, &held->request->call,
				  clock_now()))
		request_submit(held->request, stage->stage.next, on_changed, held);
	else
		TAILQ_INSERT_TAIL(&stage->changes, held, entry);
}

static void
set_verifier(const struct commit_stage *stage, struct reply *commit)
{
	uint64_t verifier = unstable_verifier(stage->unstable);

	if (reply_status(commit) == NFS3_OK)
		memcpy(commit->results.commit.COMMIT3res_u.resok.verf, &verifier, sizeof(verifier));
}

static void
answer_or_hold(struct held_call *held)
{
	struct commit_stage *stage = held->stage;

	if (!unstable_end_commit(stage->unstable, &held->waiter, false)) {
		TAILQ_INSERT_TAIL(&stage->commits, held, entry);
		return;
	}
	reply_move(&held->request->reply, &held->waiter.reply);
	set_verifier(stage, &held->request->reply);
	held->request->trace = held->waiter.note;
	finish(held, OUTCOME_REPLIED);
}

static void
retry_each(struct held_queue *queue, void (*retry)(struct held_call *))
{
	struct held_queue due = TAILQ_HEAD_INITIALIZER(due);
	struct held_call *held;

	TAILQ_CONCAT(&due, queue, entry);
	while ((held = TAILQ_FIRST(&due)) != NULL) {
		TAILQ_REMOVE(&due, held, entry);
		retry(held);
	}
}

/* Does all that can be done now. A job may end at once, which calls this from within. */
static void
advance(struct commit_stage *stage)
{
	stage->advance_again = true;
	if (stage->advancing)
		return;
	stage->advancing = true;
	while (stage->advance_again) {
		stage->advance_again = false;
		start_jobs(stage);
		retry_each(&stage->commits, answer_or_hold);
		retry_each(&stage->changes, send_or_hold);
	}
	stage->advancing = false;
}

static void
on_committed(struct request *request, void *stage)
{
	if (request->outcome == OUTCOME_REPLIED)
		set_verifier(stage, &request->reply);
	request_complete(request, request->outcome);
}

static void
submit_commit(struct held_call *held)
{
	struct commit_stage *stage = held->stage;
	struct request *request = held->request;

	if (unstable_begin_commit(stage->unstable, &held->waiter, &request->call)) {
		TAILQ_INSERT_TAIL(&stage->commits, held, entry);
		advance(stage);
	} else {
		free(held);
		request_submit(request, stage->stage.next, on_committed, stage);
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
	bool commits = request->call.proc->id == NFS3_COMMIT;
	struct held_call *held;

	if (!commits && !changes_data(&request->call)) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	held = must(malloc(sizeof(*held)));
	held->stage = CONTAINER_OF(base, struct commit_stage, stage);
	held->request = request;
	if (commits)
		submit_commit(held);
	else
		send_or_hold(held);
}

/* Other workers' jobs may have made room, or have ended what a COMMIT here waits for. */
static void
tick(struct stage *base, int64_t now)
{
	struct commit_stage *stage = CONTAINER_OF(base, struct commit_stage, stage);

	unstable_tick(stage->unstable, now);
	advance(stage);
}

static void
stop_change(struct held_call *held)
{
	finish(held, OUTCOME_STOPPED);
}

static void
stop_commit(struct held_call *held)
{
	unstable_end_commit(held->stage->unstable, &held->waiter, true);
	finish(held, OUTCOME_STOPPED);
}

static void
destroy(struct stage *base)
{
	struct commit_stage *stage = CONTAINER_OF(base, struct commit_stage, stage);

	retry_each(&stage->changes, stop_change);
	retry_each(&stage->commits, stop_commit);
	free(stage);
}

struct stage *
commit_stage_new(struct unstable *unstable, struct stage *next)
{
	struct commit_stage *stage = NEW(struct commit_stage);

	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->unstable = unstable;
	TAILQ_INIT(&stage->changes);
	TAILQ_INIT(&stage->commits);
	return &stage->stage;
}
