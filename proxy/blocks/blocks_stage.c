#include "proxy/blocks/blocks_stage.h"

#include <stdlib.h>

#include "proxy/blocks/access_batch.h"
#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/cached_read.h"
#include "proxy/blocks/cached_write.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/preload.h"
#include "proxy/blocks/written_fetch.h"
#include "proxy/lib/memory.h"

static void
submit(struct stage *base, struct request *request)
{
	struct blocks_stage *stage = CONTAINER_OF(base, struct blocks_stage, stage);
	const struct proc *proc = request->call.proc;

	if (proc->id == NFS3_READ)
		cached_read_start(stage, request);
	else if (proc_mutates(proc) || proc->id == NFS3_COMMIT)
		request_submit(request, stage->writer, NULL, NULL);
	else
		request_submit(request, base->next, NULL, NULL);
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
	stage->writer->destroy(stage->writer);
	preload_advance(stage);
	written_fetcher_free(stage->written_fetcher);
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
	stage->writer = cached_write_stage_new(stage, base);
	stage->written_fetcher = written_fetcher_new(stage, base);
	stage->disk_reads = disk_read_tracker_new(mailbox);
	TAILQ_INIT(&stage->prefetches);
	TAILQ_INIT(&stage->warmups);
	return &stage->stage;
}
