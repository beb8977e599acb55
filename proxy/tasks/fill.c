#include <sys/param.h>

#include "proxy/cluster/tier.h"
#include "proxy/tasks/item.h"

#define MAX_RETRIES 3

static struct cached_file_info
holding_of(const struct item *item)
{
	const struct service *service = item->crawl->front->service;
	nfs_fh3 file = handle_view(&item->handle);
	struct cached_file_info holding = blocks_file_info(
		service->blocks, &service->exports[item->target->export], &file, &item->attributes);

	holding.bytes = MIN(holding.bytes, item->attributes.size);
	return holding;
}

uint64_t
fill_lack(const struct item *item)
{
	return item->attributes.size - holding_of(item).bytes;
}

void
fill_measure(struct item *item)
{
	struct task *task = item->crawl->task;
	struct cached_file_info holding = holding_of(item);
	uint64_t size = item->attributes.size, pinned = holding.pinned ? holding.bytes : 0;

	amount_add(&item->target->size, (struct cache_usage){ 1, size });
	item->target->cached += holding.bytes;
	if (size > pinned)
		amount_add(&task->demand->unpinned[holding.account],
			   (struct cache_usage){ pinned == 0, size - pinned });
	if (size > holding.bytes)
		amount_add(&task->demand->missing[holding.account],
			   (struct cache_usage){ holding.bytes == 0, size - holding.bytes });
	item_finish(item);
}

void
fill_begin(struct item *item)
{
	if (item->attributes.size == 0)
		item_finish(item);
	else
		item_push(item, NFS3_READ);
}

static void
stop_sending(struct item *item)
{
	if (item->fill.offset < item->attributes.size)
		TAILQ_REMOVE(&item->crawl->ready, item, entry);
	item->fill.offset = item->attributes.size;
}

void
fill_prepare(struct item *item, struct request *request)
{
	struct fill *fill = &item->fill;
	uint64_t left = item->attributes.size - fill->offset;

	request->purpose = item->crawl->pass == CRAWL_PREFETCH ? PURPOSE_PREFETCH : PURPOSE_WARM;
	request->share_mode = item->crawl->task->sharing;
	request->cancelled = &item->crawl->task->cancelled;
	request->dataset_mask = item->target->datasets;
	request->call.args.read = (READ3args){ .file = handle_view(&item->handle),
					       .offset = fill->offset,
					       .count = (count3)MIN(left, BLOCK_SIZE) };
	fill->reads++;
	if (left > BLOCK_SIZE)
		fill->offset += BLOCK_SIZE;
	else
		stop_sending(item);
}

static bool
is_unreached(const struct item *item)
{
	return item->crawl->task->sharing != SHARE_MODE_NONE &&
	       item->fill.failure == TIER_UNREACHABLE;
}

/* It starts over, as what has been loaded may be of an earlier version. */
static void
retry(struct item *item)
{
	struct task *task = item->crawl->task;

	task->progress.bytes -= item->fill.loaded;
	if (item->fill.retries == MAX_RETRIES && is_unreached(item)) {
		item->crawl->halted = true;
		item_give_up(item, "the cluster's engine does not take it; see nfsplus-status");
		return;
	}
	if (item->fill.retries == MAX_RETRIES) {
		task->shortfall.changing++;
		item_free(item);
		return;
	}
	item->fill = (struct fill){ .retries = item->fill.retries + 1, .paid = item->fill.paid };
	item->proc = NFS3_GETATTR;
	item_rest(item);
}

void
fill_on_reply(struct item *item, const struct request *request)
{
	struct crawl *crawl = item->crawl;
	struct fill *fill = &item->fill;

	if (request->outcome != OUTCOME_REPLIED) {
		crawl->halted = true;
	} else if (!request_succeeded(request)) {
		if (fill->failure == NFS3_OK)
			fill->failure = reply_status(&request->reply);
	} else if (request->cached) {
		fill->loaded += request->call.args.read.count;
		crawl->task->progress.bytes += request->call.args.read.count;
	} else if (request->share_mode != SHARE_MODE_CHECK) {
		crawl->halted = crawl->task->shortfall.no_room = true;
	}
	if (crawl->halted || fill->failure != NFS3_OK)
		stop_sending(item);
	if (--fill->reads > 0 || fill->offset < item->attributes.size)
		return;
	if (crawl->halted)
		item_free(item);
	else if (fill->failure == NFS3_OK)
		item_finish(item);
	else if (fill->failure == NFS3ERR_JUKEBOX || is_unreached(item))
		retry(item);
	else
		visit_on_failure(item, fill->failure);
}
