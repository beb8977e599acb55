#include "proxy/router/read_attrs_stage.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

/* This is a GETATTR for a READ that has been answered. */
struct attrs_call {
	struct request *read;
	struct stage *next;
};

static void on_read_reply(struct request *read, void *next);

/*
 * The file may have grown since the READ. Linux would fill the gap between `eof` and the size with
 * zeros, so `eof` is cleared. An empty reply without it is an error, so that READ is sent again.
 */
static void
add_attributes(struct request *read, const fattr3 *attributes, struct stage *next)
{
	READ3resok *result = &read->reply.results.read.READ3res_u.resok;
	bool has_grown =
		result->eof && attributes->size > read->call.args.read.offset + result->count;

	if (!has_grown || result->count > 0) {
		result->file_attributes = (post_op_attr){ TRUE, { *attributes } };
		result->eof = result->eof && !has_grown;
		request_complete(read, OUTCOME_REPLIED);
	} else if (read->bypass_cache) {
		request_complete_with_status(read, NFS3ERR_JUKEBOX);
	} else {
		request_reset(read);
		read->bypass_cache = true;
		request_submit(read, next, on_read_reply, next);
	}
}

static void
on_getattr_reply(struct request *getattr, void *context)
{
	struct attrs_call *call = context;

	if (request_succeeded(getattr)) {
		add_attributes(call->read, reply_attributes(&getattr->reply, getattr->call.proc),
			       call->next);
	} else {
		reply_set_status(&call->read->reply, reply_status(&getattr->reply));
		request_complete(call->read, getattr->outcome);
	}
	request_free(getattr);
	free(call);
}

static void
on_read_reply(struct request *read, void *next)
{
	struct request *getattr;
	struct attrs_call *call;

	if (!request_succeeded(read) ||
	    read->reply.results.read.READ3res_u.resok.file_attributes.attributes_follow) {
		request_complete(read, read->outcome);
		return;
	}
	/* The limits stage could refuse a request_child(), which would waste the data. */
	getattr = request_new(NFS3_GETATTR, &read->call.caller);
	getattr->call.args.handle = read->call.args.handle;
	getattr->bypass_cache = true;
	call = NEW(struct attrs_call);
	*call = (struct attrs_call){ read, next };
	request_submit(getattr, next, on_getattr_reply, call);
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
