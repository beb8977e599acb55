#include "proxy/router/create.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"

struct creation {
	struct stage *stage;
	struct request *request; /* the client's */
	struct request step;     /* the call that is under way for it */
	struct handle file;
	bool may_have_made; /* the reply to a GUARDED copy was lost */
};

static void
finish(struct creation *creation)
{
	struct request *request = creation->request;
	enum request_outcome request_outcome = creation->step.outcome;

	request->trace = creation->step.trace;
	request_clear(&creation->step);
	free(creation);
	request_complete(request, request_outcome);
}

static void
finish_with_step(struct creation *creation)
{
	reply_move(&creation->request->reply, &creation->step.reply);
	finish(creation);
}

/* Readies the step for another call, and returns its arguments. */
static union proc_args *
next_step(struct creation *creation, unsigned proc)
{
	request_clear(&creation->step);
	creation->step = (struct request){ .call = { .proc = &procs[proc],
						     .caller = creation->request->call.caller } };
	return &creation->step.call.args;
}

static void
send_step(struct creation *creation, request_callback *callback)
{
	request_submit(&creation->step, creation->stage->next, callback, creation);
}

/* A later step has failed. Its results are not those of a CREATE, so only its status is kept. */
static void
fail(struct creation *creation)
{
	const struct reply *cause = &creation->step.reply;
	struct reply *reply = &creation->request->reply;

	reply_set_status(reply, cause->results.status);
	reply->rpc = cause->rpc;
	memset(&reply->results.create.CREATE3res_u, 0, sizeof(reply->results.create.CREATE3res_u));
	finish(creation);
}

static void
on_truncated(struct request *step, void *context)
{
	struct creation *creation = context;

	if (!request_succeeded(step)) {
		fail(creation);
		return;
	}
	creation->request->reply.results.create.CREATE3res_u.resok.obj_attributes =
		step->reply.results.setattr.SETATTR3res_u.resok.obj_wcc.after;
	finish(creation);
}

/* `found` is the reply that has the file's handle, and is not used after the next step begins. */
static void
truncate_file(struct creation *creation, struct reply_parts found)
{
	const sattr3 *wanted = &creation->request->call.args.create.how.createhow3_u.obj_attributes;
	const fattr3 *attributes = reply_optional_attributes(found.child_attributes);

	if (attributes != NULL && attributes->type != NF3REG) {
		finish(creation);
		return;
	}
	handle_set(&creation->file, found.child);
	next_step(creation, NFS3_SETATTR)->setattr =
		(SETATTR3args){ .object = handle_view(&creation->file),
				.new_attributes.size = wanted->size };
	send_step(creation, on_truncated);
}

static void
on_found(struct request *step, void *creation)
{
	if (request_succeeded(step))
		truncate_file(creation, reply_parts(&step->reply, step->call.proc));
	else
		fail(creation);
}

/* The caller may not open a file for writing that it has just made read-only, but it has made it.
 */
static void
on_refused_file_found(struct request *step, void *context)
{
	struct creation *creation = context;
	struct reply *reply = &creation->request->reply;
	LOOKUP3resok found = step->reply.results.lookup.LOOKUP3res_u.resok;
	const fattr3 *file =
		request_succeeded(step) ? reply_optional_attributes(&found.obj_attributes) : NULL;

	if (file != NULL && file->type == NF3REG && file->size == 0) {
		reply_move(reply, &step->reply);
		reply->results.create.CREATE3res_u.resok =
			(CREATE3resok){ .obj = { TRUE, { found.object } },
					.obj_attributes = found.obj_attributes };
	}
	finish(creation);
}

static void
look_up(struct creation *creation, request_callback *callback)
{
	next_step(creation, NFS3_LOOKUP)->name = creation->request->call.args.name;
	send_step(creation, callback);
}

static void
on_opened(struct request *step, void *context)
{
	struct creation *creation = context;
	struct request *request = creation->request;
	struct reply_parts parts;

	if (creation->may_have_made && reply_status(&step->reply) == NFS3ERR_ACCES) {
		reply_move(&request->reply, &step->reply);
		look_up(creation, on_refused_file_found);
		return;
	}
	if (!request_succeeded(step) || !call_may_truncate_by_name(&request->call)) {
		finish_with_step(creation);
		return;
	}
	reply_move(&request->reply, &step->reply);
	parts = reply_parts(&request->reply, request->call.proc);
	if (parts.child != NULL)
		truncate_file(creation, parts);
	else
		look_up(creation, on_found);
}

static void
on_guarded(struct request *step, void *context)
{
	struct creation *creation = context;
	CREATE3args *create;

	if (step->outcome != OUTCOME_REPLIED || request_succeeded(step) ||
	    reply_status(&step->reply) == NFS3ERR_JUKEBOX) {
		finish_with_step(creation);
		return;
	}
	creation->may_have_made = step->in_doubt && reply_status(&step->reply) == NFS3ERR_EXIST;
	create = &next_step(creation, NFS3_CREATE)->create;
	*create = creation->request->call.args.create;
	create->how.createhow3_u.obj_attributes.size.set_it = FALSE;
	send_step(creation, on_opened);
}

static void
submit(struct stage *stage, struct request *request)
{
	struct creation *creation;
	CREATE3args *create;

	if (request->call.proc->id != NFS3_CREATE ||
	    request->call.args.create.how.mode != UNCHECKED) {
		request_submit(request, stage->next, NULL, NULL);
		return;
	}
	creation = NEW(struct creation);
	creation->stage = stage;
	creation->request = request;
	create = &next_step(creation, NFS3_CREATE)->create;
	*create = request->call.args.create;
	create->how.mode = GUARDED;
	send_step(creation, on_guarded);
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
