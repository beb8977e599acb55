#include "proxy/blocks/stage.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/memory.h"
#include "proxy/blocks/brake.h"
#include "proxy/blocks/checks.h"
#include "proxy/blocks/fill.h"
#include "proxy/blocks/loads.h"
#include "proxy/blocks/porter.h"
#include "proxy/blocks/reading.h"

struct change {
	struct block_stage *stage;
	struct handle named[2];
};

uint64_t
stage_take_ticket(struct block_stage *stage, uint32_t brake)
{
	uint64_t ticket = brake_mark(++stage->parts->tickets, brake);

	inflight_try_begin(stage->parts->flights, ticket);
	return ticket;
}

bool
stage_await(struct block_stage *stage, uint64_t ticket, struct request *request,
	    request_callback *resume, void *context)
{
	if (waitq_wait_or_begin(stage->lobby, ticket, request, resume, context))
		return true;
	inflight_end(stage->parts->flights, ticket);
	return false;
}

struct range
stage_range(const struct block_stage *stage, const struct request *request,
	    const struct file_view *view)
{
	const READ3args *args = &request->call.args.read;
	uint64_t size = MIN(view->attributes.size, INT64_MAX);

	return (struct range){ label_file(stage->export, &args->file),
			       label_version(&view->attributes), args->offset,
			       args->offset < size ? (uint32_t)MIN(args->count, size - args->offset)
						   : 0 };
}

bool
stage_trusts_reply(const struct block_stage *stage, struct request *request, int64_t sent_at,
		   struct file_view *view, struct range *range)
{
	const READ3resok *ok = &request->reply.results.read.READ3res_u.resok;
	const fattr3 *attributes = reply_attributes(&request->reply, request->call.proc);

	view->known = false;
	if (!request_succeeded(request))
		return false;
	metacache_view(stage->volume, &request->call.args.handle, NULL, sent_at, view);
	if (attributes == NULL || !view->cacheable || !view->known ||
	    !version_equal(&view->attributes, attributes))
		return false;
	*range = stage_range(stage, request, view);
	/* If the data and the size disagree, the file was changing. */
	if (ok->count == 0 || ok->count > range->size ||
	    (ok->eof && range->offset + ok->count != attributes->size))
		return false;
	range->size = ok->count;
	return true;
}

static void
forget(const struct block_stage *stage, const nfs_fh3 *file)
{
	if (file->data.data_len > 0)
		index_forget_file(stage->parts->index, label_file(stage->export, file), meta_now());
}

static bool
changes_object(unsigned proc)
{
	return proc == NFS3_WRITE || proc == NFS3_SETATTR || proc == PROC_SETACL;
}

/* The new version alone would do, but for a NAS whose times lag, and for the room. */
static void
on_changed(struct request *request, void *context)
{
	struct change *change = context;
	unsigned proc = request->call.proc->id;
	const nfs_fh3 *child = reply_parts(&request->reply, request->call.proc).child;
	nfs_fh3 lost = handle_view(&change->named[proc == NFS3_RENAME]);

	if (changes_object(proc))
		forget(change->stage, &request->call.args.handle);
	else if (proc == NFS3_CREATE && request->outcome == OUTCOME_REPLIED && child != NULL)
		forget(change->stage, child);
	else if (request_succeeded(request))
		forget(change->stage, &lost);
	request->name_handles = NULL;
	free(change);
	request_complete(request, request->outcome);
}

static bool
touches_data(const struct call *call)
{
	unsigned proc = call->proc->id;

	return changes_object(proc) || proc == NFS3_REMOVE || proc == NFS3_RENAME ||
	       call_may_truncate_by_name(call);
}

static void
submit(struct stage *base, struct request *request)
{
	struct block_stage *stage = CONTAINER_OF(base, struct block_stage, stage);

	if (request->call.proc->id == NFS3_READ && request->purpose == PURPOSE_CLIENT) {
		reading_start(stage, request);
	} else if (request->call.proc->id == NFS3_READ && request->share_mode == SHARE_MODE_NONE) {
		loads_start(stage, request);
	} else if (touches_data(&request->call)) {
		struct change *change = NEW(struct change);

		change->stage = stage;
		request->name_handles = change->named;
		request_submit(request, base->next, on_changed, change);
	} else {
		request_submit(request, base->next, NULL, NULL);
	}
}

static void
tick(struct stage *base, int64_t now)
{
	struct block_stage *stage = CONTAINER_OF(base, struct block_stage, stage);

	porter_tick(stage->porter, now);
	loads_advance(stage);
}

static void
destroy(struct stage *base)
{
	struct block_stage *stage = CONTAINER_OF(base, struct block_stage, stage);

	stage->stopping = true;
	porter_free(stage->porter);
	waitq_free(stage->lobby);
	stage->checks->destroy(stage->checks);
	loads_advance(stage);
	event_free(stage->pulse);
	free(stage);
}

struct stage *
block_stage_new(const struct block_stage *model, struct event_base *base, struct stage *next)
{
	struct block_stage *stage = NEW(struct block_stage);

	*stage = *model;
	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->lobby = waitq_new(base, stage->parts->flights);
	stage->checks = checks_stage_new(base, next);
	stage->porter = porter_new(base);
	stage->pulse = must(evtimer_new(base, fill_on_pulse, stage));
	TAILQ_INIT(&stage->prefetches);
	TAILQ_INIT(&stage->warm_ups);
	return &stage->stage;
}
