#include "proxy/router/empty_read_stage.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

static void
on_reply(struct request *read, void *context)
{
	READ3resok *result = &read->reply.results.read.READ3res_u.resok;

	(void)context;
	read->call.args.read.count = 0;
	if (request_succeeded(read) && result->count > 0) {
		result->count = 0;
		result->data.data_len = 0;
		result->eof = FALSE;
	}
	request_complete(read, read->outcome);
}

static void
submit(struct stage *stage, struct request *request)
{
	bool is_empty = request->call.proc->id == NFS3_READ && request->call.args.read.count == 0;

	if (is_empty)
		request->call.args.read.count = 1;
	request_submit(request, stage->next, is_empty ? on_reply : NULL, NULL);
}

static void
destroy(struct stage *stage)
{
	free(stage);
}

struct stage *
empty_read_stage_new(struct stage *next)
{
	struct stage *stage = NEW(struct stage);

	*stage = (struct stage){ .submit = submit, .destroy = destroy, .next = next };
	return stage;
}
