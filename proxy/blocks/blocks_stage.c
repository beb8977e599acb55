#include "proxy/blocks/blocks_stage.h"

#include <stdlib.h>

#include "nfs/changes.h"
#include "proxy/blocks/access_batch.h"
#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/cached_read.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/preload.h"
#include "proxy/lib/memory.h"

static void
invalidate_file(const struct blocks_stage *stage, const nfs_fh3 *file)
{
	if (file->data.data_len > 0)
		index_invalidate_file(stage->shared->index, label_file_key(stage->export, file),
				      meta_now());
}

/*
 * Drops the data of the file that was changed, truncated, removed or replaced, before the client
 * gets the reply. A new version would hide that data too, but some servers update the times late,
 * and this frees the room sooner.
 */
static void
on_mutation_reply(struct request *request, void *context)
{
	const struct blocks_stage *stage = context;
	enum change_kind kind = request->call.proc->change;
	const nfs_fh3 *child = reply_parts(&request->reply, request->call.proc).child;

	if (kind == CHANGE_OBJECT) {
		invalidate_file(stage, &request->call.args.handle);
	} else if (kind == CHANGE_CREATE) {
		if (request->outcome == OUTCOME_REPLIED && child != NULL)
			invalidate_file(stage, child);
	} else if (request_succeeded(request)) {
		nfs_fh3 removed =
			handle_view(&request->mutation.name_handles[kind == CHANGE_RENAME]);

		invalidate_file(stage, &removed);
	}
	request_complete(request, request->outcome);
}

static bool
touches_data(const struct call *call)
{
	struct changes changes = changes_of(call);

	return changes.kind == CHANGE_OBJECT || changes.may_truncate ||
	       (changes.removed_name != NULL && call->proc->id != NFS3_RMDIR);
}

static void
submit(struct stage *base, struct request *request)
{
	struct blocks_stage *stage = CONTAINER_OF(base, struct blocks_stage, stage);

	if (request->call.proc->id == NFS3_READ) {
		cached_read_start(stage, request);
	} else if (touches_data(&request->call)) {
		request_want_name_handles(request);
		request_submit(request, base->next, on_mutation_reply, stage);
	} else {
		request_submit(request, base->next, NULL, NULL);
	}
}

static void
start_load(struct stage *base, struct cache_load *load)
{
	if (load->args.share_mode == SHARE_MODE_NONE)
		preload_start(CONTAINER_OF(base, struct blocks_stage, stage), load);
	else
		cache_load_submit(load, base->next);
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
	free(stage);
}

struct stage *
blocks_stage_new(const struct blocks_stage *init, struct event_base *base, struct mailbox *mailbox,
		 struct stage *next)
{
	struct blocks_stage *stage = NEW(struct blocks_stage);

	*stage = *init;
	stage->stage = (struct stage){
		.submit = submit, .load = start_load, .tick = tick, .destroy = destroy, .next = next
	};
	stage->waitq = waitq_new(mailbox, stage->shared->inflight);
	stage->access_batcher = access_batch_stage_new(base, next);
	stage->disk_reads = disk_read_tracker_new(mailbox);
	TAILQ_INIT(&stage->prefetches);
	TAILQ_INIT(&stage->warmups);
	return &stage->stage;
}
