#include "tests/bench/writers/model_nas.h"

#include <stdlib.h>

#include "nfs/byteorder.h"
#include "proxy/core/meta_clock.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define HANDLE_SIZE 32

struct model_request {
	struct request request;
	struct model_object *object, *child;
};

struct model_object *
model_object_new(ftype3 type)
{
	static uint64_t count;
	struct model_object *object = NEW(struct model_object);

	object->type = type;
	object->ctime = meta_now() - DAY;
	object->handle.size = HANDLE_SIZE;
	put_be64(object->handle.data, ++count);
	return object;
}

static void
change(struct model_object *object)
{
	object->ctime = meta_now();
	if (object->unseen_since == 0)
		object->unseen_since = clock_now();
}

static fattr3
attributes_of(const struct model_object *object)
{
	return (fattr3){ .type = object->type,
			 .ctime = { (uint32_t)(object->ctime / SECOND),
				    (uint32_t)(object->ctime % SECOND) } };
}

static void
describe(post_op_attr *to, const struct model_object *object)
{
	if (to != NULL)
		*to = (post_op_attr){ TRUE, { attributes_of(object) } };
}

static void
submit(struct stage *stage, struct request *request)
{
	struct model_request *model = CONTAINER_OF(request, struct model_request, request);
	union proc_results *results = &request->reply.results;
	const struct proc *proc = request->call.proc;
	struct reply_parts parts;

	(void)stage;
	reply_set_status(&request->reply, NFS3_OK);
	if (proc_mutates(proc))
		change(model->object);
	if (model->child != NULL)
		change(model->child);
	if (proc->id == NFS3_GETATTR)
		results->getattr.GETATTR3res_u.resok.obj_attributes = attributes_of(model->object);
	else if (proc->id == NFS3_CREATE || proc->id == NFS3_MKDIR)
		results->create.CREATE3res_u.resok.obj =
			(post_op_fh3){ TRUE, { handle_view(&model->child->handle) } };
	else if (model->child != NULL)
		request->mutation.name_handles[0] = model->child->handle;
	parts = reply_parts(&request->reply, proc);
	describe(parts.after[0], model->object);
	describe(parts.after[1], model->object);
	if (model->child != NULL)
		describe(parts.child_attributes, model->child);
	request_complete(request, OUTCOME_REPLIED);
}

struct stage *
model_nas_new(void)
{
	struct stage *stage = NEW(struct stage);

	stage->submit = submit;
	return stage;
}

static void
on_reply(struct request *request, void *context)
{
	(void)context;
	request_clear(request);
}

void
model_call(struct stage *stage, unsigned proc, struct model_object *object,
	   struct model_object *child)
{
	struct model_request model = { .request.call.proc = &procs[proc],
				       .object = object,
				       .child = child };
	union proc_args *args = &model.request.call.args;

	args->handle = handle_view(&object->handle);
	if (child != NULL)
		args->name.name = (char *)"name";
	if (proc == NFS3_CREATE)
		args->create.how.mode = GUARDED;
	else if (proc == NFS3_RENAME)
		args->rename.to = (diropargs3){ args->handle, (char *)"other" };
	request_submit(&model.request, stage, on_reply, NULL);
}
