#include "proxy/core/request.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

void
request_init(struct request *request, unsigned proc, const struct credential *caller)
{
	*request = (struct request){ .call = { .proc = &procs[proc], .caller = *caller } };
}

struct request *
request_new(unsigned proc, const struct credential *caller)
{
	struct request *request = must(malloc(sizeof(*request)));

	request_init(request, proc, caller);
	return request;
}

struct request *
request_child(const struct request *parent, unsigned proc)
{
	struct request *child = request_new(proc, &parent->call.caller);

	child->origin = parent->origin;
	return child;
}

void
request_reset(struct request *request)
{
	request->xid = 0;
	request->arrived_at = 0;
	request->imported = false;
	reply_clear(&request->reply);
}

void
request_clear(struct request *request)
{
	assert(request->depth == 0);
	call_clear(&request->call);
	reply_clear(&request->reply);
	free(request->mutation.name_handles);
	request->mutation.name_handles = NULL;
}

void
request_free(struct request *request)
{
	request_clear(request);
	free(request);
}

void
request_submit(struct request *request, struct stage *stage, request_callback *callback,
	       void *context)
{
	if (callback != NULL) {
		assert(request->depth < REQUEST_MAX_DEPTH);
		request->callbacks[request->depth].callback = callback;
		request->callbacks[request->depth].context = context;
		request->depth++;
	}
	stage->submit(stage, request);
}

void
request_complete(struct request *request, enum request_outcome outcome)
{
	assert(request->depth > 0);
	request->outcome = outcome;
	request->depth--;
	request->callbacks[request->depth].callback(request,
						    request->callbacks[request->depth].context);
}

void
request_complete_with_status(struct request *request, nfsstat3 status)
{
	reply_set_status(&request->reply, status);
	request_complete(request, OUTCOME_REPLIED);
}

void
request_want_name_handles(struct request *request)
{
	enum change_kind change = request->call.proc->change;

	if (request->mutation.name_handles == NULL &&
	    (change == CHANGE_REMOVE || change == CHANGE_RENAME))
		request->mutation.name_handles = must(calloc(2, sizeof(struct handle)));
}

void
request_send_access(const struct request *parent, struct stage *next, request_callback *done,
		    void *context)
{
	struct request *child = request_child(parent, NFS3_ACCESS);

	child->call.args.access = (ACCESS3args){ parent->call.args.handle, FILE_ACCESS };
	child->bypass_cache = true;
	child->import = IMPORT_ALLOWED;
	request_submit(child, next, done, context);
}

bool
request_propagate_jukebox(const struct request *request, struct request *parent)
{
	if (request->origin.refusable_bytes == 0 || request->outcome != OUTCOME_REPLIED ||
	    reply_status(&request->reply) != NFS3ERR_JUKEBOX)
		return false;
	reply_set_status(&parent->reply, NFS3ERR_JUKEBOX);
	parent->jukebox_delay = request->jukebox_delay;
	parent->trace.source = request->trace.source;
	parent->trace.link = request->trace.link;
	return true;
}

bool
request_succeeded(const struct request *request)
{
	return request->outcome == OUTCOME_REPLIED && reply_status(&request->reply) == NFS3_OK;
}

void
stages_tick(struct stage *first, int64_t now)
{
	for (struct stage *stage = first; stage != NULL; stage = stage->next)
		if (stage->tick != NULL)
			stage->tick(stage, now);
}

bool
stages_have_background_calls(const struct stage *first)
{
	for (const struct stage *stage = first; stage != NULL; stage = stage->next)
		if (stage->background_calls > 0)
			return true;
	return false;
}

void
stages_destroy(struct stage *first)
{
	while (first != NULL) {
		struct stage **last = &first, *stage;

		while ((*last)->next != NULL)
			last = &(*last)->next;
		stage = *last;
		*last = NULL;
		stage->destroy(stage);
	}
}
