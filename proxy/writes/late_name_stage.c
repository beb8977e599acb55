#include "proxy/writes/late_name_stage.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define RESEND_INTERVAL (50 * MILLISECOND)

struct late_name_stage {
	struct stage stage;
	struct fences *fences;
	struct request_queue waiting; /* all are sent again at `resend_at` */
	int64_t resend_at;
};

struct late_name_ctx {
	struct late_name_stage *stage;
	uint64_t finished_cleanups; /* when the call was sent */
};

static bool
lookup_shows_late_name(struct fences *fences, struct request *lookup, int64_t now)
{
	const diropargs3 *where = &lookup->call.args.name;
	struct listing_entry entry = {
		.name = where->name,
		.name_size = (uint32_t)strlen(where->name),
		.handle = { TRUE, { *reply_parts(&lookup->reply, lookup->call.proc).child } },
	};

	return fences_expect_cleanup(fences, &where->dir, &entry, now);
}

static bool
shows_late_name(struct fences *fences, struct request *request, int64_t now)
{
	struct listing_cursor cursor;
	struct listing_entry entry;

	if (request->call.proc->id == NFS3_LOOKUP)
		return lookup_shows_late_name(fences, request, now);
	listing_open(&cursor, &request->reply.results.listing,
		     request->call.proc->id == NFS3_READDIRPLUS);
	while (listing_next(&cursor, &entry))
		if (fences_expect_cleanup(fences, &request->call.args.handle, &entry, now))
			return true;
	return false;
}

/* If a cleanup has finished since the call was sent, the reply may be from before it. */
static void
on_reply(struct request *request, void *context)
{
	struct late_name_ctx *ctx = context;
	struct late_name_stage *stage = ctx->stage;
	bool resend = request_succeeded(request) &&
		      (shows_late_name(stage->fences, request, clock_now()) ||
		       fences_finished_cleanups(stage->fences) != ctx->finished_cleanups);

	free(ctx);
	if (resend) {
		request_reset(request);
		TAILQ_INSERT_TAIL(&stage->waiting, request, entry);
	} else {
		request_complete(request, request->outcome);
	}
}

static void
submit(struct stage *base, struct request *request)
{
	struct late_name_stage *stage = CONTAINER_OF(base, struct late_name_stage, stage);
	const struct call *call = &request->call;
	struct late_name_ctx *ctx;

	if ((call->proc->id != NFS3_LOOKUP && !proc_is_readdir(call->proc)) ||
	    !fences_any_bypassed_in(stage->fences, &call->args.handle)) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	ctx = NEW(struct late_name_ctx);
	*ctx = (struct late_name_ctx){ stage, fences_finished_cleanups(stage->fences) };
	request_submit(request, base->next, on_reply, ctx);
}

static void
tick(struct stage *base, int64_t now)
{
	struct late_name_stage *stage = CONTAINER_OF(base, struct late_name_stage, stage);
	struct request_queue due = TAILQ_HEAD_INITIALIZER(due);
	struct request *request;

	if (now < stage->resend_at)
		return;
	stage->resend_at = now + RESEND_INTERVAL;
	TAILQ_CONCAT(&due, &stage->waiting, entry);
	while ((request = TAILQ_FIRST(&due)) != NULL) {
		TAILQ_REMOVE(&due, request, entry);
		submit(base, request);
	}
}

static void
destroy(struct stage *base)
{
	struct late_name_stage *stage = CONTAINER_OF(base, struct late_name_stage, stage);
	struct request *request;

	while ((request = TAILQ_FIRST(&stage->waiting)) != NULL) {
		TAILQ_REMOVE(&stage->waiting, request, entry);
		request_complete(request, OUTCOME_STOPPED);
	}
	free(stage);
}

struct stage *
late_name_stage_new(struct fences *fences, struct stage *next)
{
	struct late_name_stage *stage = NEW(struct late_name_stage);

	stage->stage =
		(struct stage){ .submit = submit, .tick = tick, .destroy = destroy, .next = next };
	stage->fences = fences;
	TAILQ_INIT(&stage->waiting);
	return &stage->stage;
}
