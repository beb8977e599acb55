#include "proxy/writes/create_stage.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"

struct create_ctx {
	struct stage *stage;
	struct request *request; /* the client's CREATE */
	struct request *step;    /* the call in flight on its behalf */
	struct handle file;
	bool may_have_created; /* the reply to a GUARDED copy was lost, and the retry got EXIST */
};

static void
complete_create(struct create_ctx *ctx)
{
	struct request *request = ctx->request;
	enum request_outcome outcome = ctx->step->outcome;

	request->trace = ctx->step->trace;
	request_free(ctx->step);
	free(ctx);
	request_complete(request, outcome);
}

static void
complete_with_step_reply(struct create_ctx *ctx)
{
	reply_move(&ctx->request->reply, &ctx->step->reply);
	complete_create(ctx);
}

/* Replaces `step` with a call of `proc`, and returns its arguments for the caller to fill in. */
static union proc_args *
prepare_step(struct create_ctx *ctx, unsigned proc)
{
	if (ctx->step != NULL)
		request_free(ctx->step);
	ctx->step = request_child(ctx->request, proc);
	return &ctx->step->call.args;
}

static void
send_step(struct create_ctx *ctx, request_callback *callback)
{
	request_submit(ctx->step, ctx->stage->next, callback, ctx);
}

/*
 * Fails the CREATE after a failed LOOKUP or SETATTR. Only the status is copied, because their
 * results have another type.
 */
static void
complete_with_step_error(struct create_ctx *ctx)
{
	const struct reply *cause = &ctx->step->reply;
	struct reply *reply = &ctx->request->reply;

	reply_set_status(reply, cause->results.status);
	reply->rpc = cause->rpc;
	memset(&reply->results.create.CREATE3res_u, 0, sizeof(reply->results.create.CREATE3res_u));
	complete_create(ctx);
}

static void
on_truncate_reply(struct request *step, void *context)
{
	struct create_ctx *ctx = context;

	if (!request_succeeded(step)) {
		complete_with_step_error(ctx);
		return;
	}
	ctx->request->reply.results.create.CREATE3res_u.resok.obj_attributes =
		step->reply.results.setattr.SETATTR3res_u.resok.obj_wcc.after;
	complete_create(ctx);
}

/* `found` has the file's handle. It may point into `step`, which prepare_step() frees. */
static void
truncate_file(struct create_ctx *ctx, struct reply_parts found)
{
	const sattr3 *wanted = &ctx->request->call.args.create.how.createhow3_u.obj_attributes;
	const fattr3 *attributes = reply_optional_attributes(found.child_attributes);

	if (attributes != NULL && attributes->type != NF3REG) {
		complete_create(ctx);
		return;
	}
	handle_set(&ctx->file, found.child);
	prepare_step(ctx, NFS3_SETATTR)->setattr =
		(SETATTR3args){ .object = handle_view(&ctx->file),
				.new_attributes.size = wanted->size };
	send_step(ctx, on_truncate_reply);
}

static void
on_lookup_reply(struct request *step, void *ctx)
{
	if (request_succeeded(step))
		truncate_file(ctx, reply_parts(&step->reply, step->call.proc));
	else
		complete_with_step_error(ctx);
}

/*
 * If the GUARDED copy created a read-only file, the UNCHECKED CREATE of that file gets
 * NFS3ERR_ACCES. The client's CREATE has still succeeded, so an empty file under the name is
 * returned to it.
 */
static void
on_lookup_after_eacces(struct request *step, void *context)
{
	struct create_ctx *ctx = context;
	struct reply *reply = &ctx->request->reply;
	LOOKUP3resok found = step->reply.results.lookup.LOOKUP3res_u.resok;
	const fattr3 *file =
		request_succeeded(step) ? reply_optional_attributes(&found.obj_attributes) : NULL;

	if (file != NULL && file->type == NF3REG && file->size == 0) {
		reply_move(reply, &step->reply);
		reply->results.create.CREATE3res_u.resok =
			(CREATE3resok){ .obj = { TRUE, { found.object } },
					.obj_attributes = found.obj_attributes };
	}
	complete_create(ctx);
}

static void
send_lookup(struct create_ctx *ctx, request_callback *callback)
{
	prepare_step(ctx, NFS3_LOOKUP)->name = ctx->request->call.args.name;
	send_step(ctx, callback);
}

static void
on_unchecked_reply(struct request *step, void *context)
{
	struct create_ctx *ctx = context;
	struct request *request = ctx->request;
	struct reply_parts parts;

	if (ctx->may_have_created && reply_status(&step->reply) == NFS3ERR_ACCES) {
		reply_move(&request->reply, &step->reply);
		send_lookup(ctx, on_lookup_after_eacces);
		return;
	}
	if (!request_succeeded(step) || !call_may_truncate_by_name(&request->call)) {
		complete_with_step_reply(ctx);
		return;
	}
	reply_move(&request->reply, &step->reply);
	parts = reply_parts(&request->reply, request->call.proc);
	if (parts.child != NULL)
		truncate_file(ctx, parts);
	else
		send_lookup(ctx, on_lookup_reply);
}

static void
on_guarded_reply(struct request *step, void *context)
{
	struct create_ctx *ctx = context;
	CREATE3args *create;

	if (step->outcome != OUTCOME_REPLIED || request_succeeded(step) ||
	    reply_status(&step->reply) == NFS3ERR_JUKEBOX) {
		complete_with_step_reply(ctx);
		return;
	}
	ctx->request->mutation.only_guarded = false;
	ctx->may_have_created =
		step->mutation.in_doubt && reply_status(&step->reply) == NFS3ERR_EXIST;
	create = &prepare_step(ctx, NFS3_CREATE)->create;
	*create = ctx->request->call.args.create;
	create->how.createhow3_u.obj_attributes.size.set_it = FALSE;
	send_step(ctx, on_unchecked_reply);
}

static void
submit(struct stage *stage, struct request *request)
{
	struct create_ctx *ctx;
	CREATE3args *create;

	if (request->call.proc->id != NFS3_CREATE ||
	    request->call.args.create.how.mode != UNCHECKED) {
		request_submit(request, stage->next, NULL, NULL);
		return;
	}
	ctx = NEW(struct create_ctx);
	ctx->stage = stage;
	ctx->request = request;
	create = &prepare_step(ctx, NFS3_CREATE)->create;
	*create = request->call.args.create;
	create->how.mode = GUARDED;
	request->mutation.only_guarded = true;
	send_step(ctx, on_guarded_reply);
}

static void
destroy(struct stage *stage)
{
	free(stage);
}

struct stage *
create_stage_new(struct stage *next)
{
	struct stage *stage = NEW(struct stage);

	*stage = (struct stage){ .submit = submit, .destroy = destroy, .next = next };
	return stage;
}
