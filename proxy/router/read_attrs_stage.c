#include "proxy/router/read_attrs_stage.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

static void
on_getattr_reply(struct request *getattr, void *context)
{
	struct request *read = context;
	enum request_outcome outcome = getattr->outcome;

	if (request_succeeded(getattr))
		read->reply.results.read.READ3res_u.resok.file_attributes = (post_op_attr){
			TRUE, { *reply_attributes(&getattr->reply, getattr->call.proc) }
		};
	else
		reply_set_status(&read->reply, reply_status(&getattr->reply));
	request_free(getattr);
	request_complete(read, outcome);
}

static void
on_read_reply(struct request *read, void *next)
{
	struct request *getattr;

	if (!request_succeeded(read) ||
	    read->reply.results.read.READ3res_u.resok.file_attributes.attributes_follow) {
		request_complete(read, read->outcome);
		return;
	}
	/* This is no child of the READ, as a limit that refused it would waste the data. */
	getattr = request_new(NFS3_GETATTR, &read->call.caller);
	getattr->call.args.handle = read->call.args.handle;
	getattr->bypass_cache = true;
	request_submit(getattr, next, on_getattr_reply, read);
}

static void
submit(struct stage *stage, struct request *request)
{
	request_submit(request, stage->next,
		       request->call.proc->id == NFS3_READ ? on_read_reply : NULL, stage->next);
}

static void
destroy(struct stage *stage)
{
	free(stage);
}

struct stage *
read_attrs_stage_new(struct stage *next)
{
	struct stage *stage = NEW(struct stage);

	*stage = (struct stage){ .submit = submit, .destroy = destroy, .next = next };
	return stage;
}
