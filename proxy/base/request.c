#include "proxy/base/request.h"

#include <stdlib.h>

#include "proxy/base/memory.h"

struct request *
request_new(unsigned proc, const struct credential *caller)
{
	struct request *request = NEW(struct request);

	request->call.proc = &procs[proc];
	request->call.caller = *caller;
	return request;
}

void
request_clear(struct request *request)
{
	assert(request->depth == 0);
	call_clear(&request->call);
	reply_clear(&request->reply);
}

void
request_free(struct request *request)
{
	request_clear(request);
	free(request);
}

void
request_pass(struct request *request, struct stage *stage, request_callback *callback,
	     void *context)
{
	if (callback != NULL) {
		assert(request->depth < REQUEST_MAX_DEPTH);
		request->returns[request->depth].callback = callback;
		request->returns[request->depth].context = context;
		request->depth++;
	}
	stage->submit(stage, request);
}

void
request_complete(struct request *request, enum outcome outcome)
{
	assert(request->depth > 0);
	request->outcome = outcome;
	request->depth--;
	request->returns[request->depth].callback(request,
						  request->returns[request->depth].context);
}

void
request_answer(struct request *request, nfsstat3 status)
{
	reply_set_status(&request->reply, status);
	request_complete(request, OUTCOME_REPLIED);
}

void
request_stand_in(struct request *request, const struct request *cause)
{
	request->refusable = cause->refusable;
	request->in_company = cause->in_company;
}

void
request_inquire(const struct request *cause, struct stage *next, request_callback *done,
		void *context)
{
	struct request *inquiry = request_new(NFS3_ACCESS, &cause->call.caller);

	inquiry->call.args.access = (ACCESS3args){ cause->call.args.handle, FILE_ACCESS };
	inquiry->purpose = cause->purpose;
	inquiry->fresh = true;
	request_stand_in(inquiry, cause);
	request_pass(inquiry, next, done, context);
}

bool
request_share_refusal(const struct request *request, struct request *cause)
{
	if (request->refusable == 0 || request->outcome != OUTCOME_REPLIED ||
	    reply_status(&request->reply) != NFS3ERR_JUKEBOX)
		return false;
	reply_set_status(&cause->reply, NFS3ERR_JUKEBOX);
	cause->deferral = request->deferral;
	cause->note.source = request->note.source;
	cause->note.link = request->note.link;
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
