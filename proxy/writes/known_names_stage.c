#include "proxy/writes/known_names_stage.h"

#include <stdlib.h>

#include "proxy/fence/known_names.h"
#include "proxy/lib/memory.h"

#define EXPIRE_INTERVAL (500 * MILLISECOND)

struct known_names_stage {
	struct stage stage;
	struct fences *fences;
	struct known_names *names;
	int64_t expire_at;
};

struct known_names_ctx {
	struct known_names_stage *stage;
	int64_t sent_at;
	bool was_fenced;
};

/*
 * While a fence is active, its copy may change a name at any moment. The reply to a retry may be an
 * old one from the NAS's duplicate request cache.
 */
static void
on_reply(struct request *request, void *context)
{
	struct known_names_ctx *ctx = context;
	int64_t now = clock_now();
	bool reliable = request->outcome == OUTCOME_REPLIED && !request->mutation.in_doubt &&
			!ctx->was_fenced && !fences_any_active(ctx->stage->fences, now);

	known_names_end_call(ctx->stage->names, &request->call, reliable ? &request->reply : NULL,
			     ctx->sent_at, now);
	free(ctx);
	request_complete(request, request->outcome);
}

static void
submit(struct stage *base, struct request *request)
{
	struct known_names_stage *stage = CONTAINER_OF(base, struct known_names_stage, stage);
	struct known_names_ctx *ctx;
	int64_t now;

	if (!known_names_follows(request->call.proc) ||
	    (request->origin.purpose != PURPOSE_CLIENT && !proc_mutates(request->call.proc))) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	now = clock_now();
	ctx = must(malloc(sizeof(*ctx)));
	*ctx = (struct known_names_ctx){ stage, now, fences_any_active(stage->fences, now) };
	known_names_begin_call(stage->names, &request->call);
	request_submit(request, base->next, on_reply, ctx);
}

static void
tick(struct stage *base, int64_t now)
{
	struct known_names_stage *stage = CONTAINER_OF(base, struct known_names_stage, stage);

	if (now < stage->expire_at)
		return;
	stage->expire_at = now + EXPIRE_INTERVAL;
	known_names_expire(stage->names, now);
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct known_names_stage, stage));
}

struct stage *
known_names_stage_new(struct fences *fences, struct stage *next)
{
	struct known_names_stage *stage = NEW(struct known_names_stage);

	stage->stage =
		(struct stage){ .submit = submit, .tick = tick, .destroy = destroy, .next = next };
	stage->fences = fences;
	stage->names = fences_known_names(fences);
	return &stage->stage;
}
