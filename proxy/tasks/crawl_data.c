#include <sys/param.h>

#include "proxy/cluster/tier.h"
#include "proxy/tasks/crawl_item.h"

#define MAX_RETRIES 3

static struct cached_file_info
cached_part(const struct crawl_item *item)
{
	const struct service *service = item->crawl->front->service;
	nfs_fh3 file = handle_view(&item->handle);
	struct cached_file_info cached = blocks_file_info(
		service->blocks, &service->exports[item->target->export], &file, &item->attributes);

	cached.bytes = MIN(cached.bytes, item->attributes.size);
	return cached;
}

uint64_t
uncached_bytes(const struct crawl_item *item)
{
	return item->attributes.size - cached_part(item).bytes;
}

void
measure_file(struct crawl_item *item)
{
	struct task *task = item->crawl->task;
	struct cached_file_info cached = cached_part(item);
	uint64_t size = item->attributes.size, pinned = cached.pinned ? cached.bytes : 0;

	usage_add(&item->target->size, (struct cache_usage){ 1, size });
	item->target->cached += cached.bytes;
	if (size > pinned)
		usage_add(&task->demand->unpinned[cached.account],
			  (struct cache_usage){ pinned == 0, size - pinned });
	if (size > cached.bytes)
		usage_add(&task->demand->missing[cached.account],
			  (struct cache_usage){ cached.bytes == 0, size - cached.bytes });
	item_finish(item);
}

void
start_load(struct crawl_item *item)
{
	if (item->attributes.size == 0)
		item_finish(item);
	else
		item_push(item, NFS3_READ);
}

/* Takes the item out of `ready`, so that no more of its READs are sent. */
static void
stop_sending(struct crawl_item *item)
{
	if (item->load.offset < item->attributes.size)
		TAILQ_REMOVE(&item->crawl->ready, item, entry);
	item->load.offset = item->attributes.size;
}

void
prepare_read(struct crawl_item *item, struct request *request)
{
	struct crawl_load *load = &item->load;
	uint64_t left = item->attributes.size - load->offset;

	request->purpose = item->crawl->pass == CRAWL_PREFETCH ? PURPOSE_PREFETCH : PURPOSE_WARM;
	request->share_mode = item->crawl->task->share_mode;
	request->cancelled = &item->crawl->task->cancelled;
	request->dataset_mask = item->target->datasets;
	request->call.args.read = (READ3args){ .file = handle_view(&item->handle),
					       .offset = load->offset,
					       .count = (count3)MIN(left, BLOCK_SIZE) };
	load->reads++;
	if (left > BLOCK_SIZE)
		load->offset += BLOCK_SIZE;
	else
		stop_sending(item);
}

static bool
tier_is_unreachable(const struct crawl_item *item)
{
	return item->crawl->task->share_mode != SHARE_MODE_NONE &&
	       item->load.error == TIER_UNREACHABLE;
}

/* Loads the file again from its start, because the data so far may be of an older version. */
static void
retry_load(struct crawl_item *item)
{
	struct task *task = item->crawl->task;

	task->progress.bytes -= item->load.loaded;
	if (item->load.retries == MAX_RETRIES && tier_is_unreachable(item)) {
		item->crawl->halted = true;
		item_fail(item, "the cluster's engine does not take it; see nfsplus-status");
		return;
	}
	if (item->load.retries == MAX_RETRIES) {
		task->skipped.changing++;
		item_free(item);
		return;
	}
	item->load = (struct crawl_load){ .retries = item->load.retries + 1,
					  .charged = item->load.charged };
	item->proc = NFS3_GETATTR;
	item_delay(item);
}

void
handle_read_reply(struct crawl_item *item, const struct request *request)
{
	struct crawl *crawl = item->crawl;
	struct crawl_load *load = &item->load;

	if (request->outcome != OUTCOME_REPLIED) {
		crawl->halted = true;
	} else if (!request_succeeded(request)) {
		if (load->error == NFS3_OK)
			load->error = reply_status(&request->reply);
	} else if (request->cached) {
		load->loaded += request->call.args.read.count;
		crawl->task->progress.bytes += request->call.args.read.count;
	} else if (request->share_mode != SHARE_MODE_CHECK) {
		crawl->halted = crawl->task->skipped.no_room = true;
	}
	if (crawl->halted || load->error != NFS3_OK)
		stop_sending(item);
	if (--load->reads > 0 || load->offset < item->attributes.size)
		return;
	if (crawl->halted)
		item_free(item);
	else if (load->error == NFS3_OK)
		item_finish(item);
	else if (load->error == NFS3ERR_JUKEBOX || tier_is_unreachable(item))
		retry_load(item);
	else
		handle_failure(item, load->error);
}
