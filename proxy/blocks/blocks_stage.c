#include "proxy/blocks/blocks_stage.h"

#include <stdlib.h>

#include "proxy/blocks/access_batch.h"
#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/cached_read.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/preload.h"
#include "proxy/lib/memory.h"

/*
 * The stages below set `name_handles` to the files that a REMOVE's or RENAME's names referred to.
 */
struct blocks_mutation {
	struct blocks_stage *stage;
	struct handle name_handles[2];
};

static void
invalidate_file(const struct blocks_stage *stage, const nfs_fh3 *file)
{
	if (file->data.data_len > 0)
		index_invalidate_file(stage->shared->index, label_file_key(stage->export, file),
				      meta_now());
}

static bool
changes_object(unsigned proc)
{
	return proc == NFS3_WRITE || proc == NFS3_SETATTR || proc == PROC_SETACL;
}

/*
 * Drops the data of the file that was changed, truncated, removed or replaced, before the client
 * gets the reply. A new version would hide that data too, but some servers update the times late,
 * and this frees the room sooner.
 */
static void
on_mutation_reply(struct request *request, void *context)
{
	struct blocks_mutation *mutation = context;
	unsigned proc = request->call.proc->id;
	const nfs_fh3 *child = reply_parts(&request->reply, request->call.proc).child;
	nfs_fh3 removed = handle_view(&mutation->name_handles[proc == NFS3_RENAME]);

	if (changes_object(proc))
		invalidate_file(mutation->stage, &request->call.args.handle);
	else if (proc == NFS3_CREATE && request->outcome == OUTCOME_REPLIED && child != NULL)
		invalidate_file(mutation->stage, child);
	else if (request_succeeded(request))
		invalidate_file(mutation->stage, &removed);
	request->name_handles = NULL;
	free(mutation);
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
	struct blocks_stage *stage = CONTAINER_OF(base, struct blocks_stage, stage);

	if (request->call.proc->id == NFS3_READ && request->purpose == PURPOSE_CLIENT) {
		cached_read_start(stage, request);
	} else if (request->call.proc->id == NFS3_READ && request->share_mode == SHARE_MODE_NONE) {
		preload_start(stage, request);
	} else if (touches_data(&request->call)) {
		struct blocks_mutation *mutation = NEW(struct blocks_mutation);

		mutation->stage = stage;
		request->name_handles = mutation->name_handles;
		request_submit(request, base->next, on_mutation_reply, mutation);
	} else {
		request_submit(request, base->next, NULL, NULL);
	}
}

static void
tick(struct stage *base, int64_t now)
{
	struct blocks_stage *stage = CONTAINER_OF(base, struct blocks_stage, stage);

	disk_read_tracker_tick(stage->disk_reads, now);
	preload_advance(stage);
}

static void
destroy(struct stage *base)
{
	struct blocks_stage *stage = CONTAINER_OF(base, struct blocks_stage, stage);

	stage->stopping = true;
	disk_read_tracker_free(stage->disk_reads);
	waitq_free(stage->waitq);
	stage->access_batcher->destroy(stage->access_batcher);
	preload_advance(stage);
	event_free(stage->tick_timer);
	free(stage);
}

struct stage *
blocks_stage_new(const struct blocks_stage *init, struct event_base *base, struct stage *next)
{
	struct blocks_stage *stage = NEW(struct blocks_stage);

	*stage = *init;
	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->waitq = waitq_new(base, stage->shared->inflight);
	stage->access_batcher = access_batch_stage_new(base, next);
	stage->disk_reads = disk_read_tracker_new(base);
	stage->tick_timer = must(evtimer_new(base, block_fill_on_timer, stage));
	TAILQ_INIT(&stage->prefetches);
	TAILQ_INIT(&stage->warmups);
	return &stage->stage;
}
