#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/guess.h"
#include "proxy/tasks/item.h"

#define MAX_CALLS 64
#define MAX_PAGES 8 /* of those calls */

/* READs for the cluster's tier are not paced by the block cache, nor charged to `buffers`. */
#define MAX_SHARING_CALLS 16

/* For a directory or a file to age, or a NAS that said JUKEBOX. */
#define PAUSE (2 * SECOND + 100 * MILLISECOND)

struct item *
item_new(struct crawl *crawl, struct target *target, const char *path)
{
	size_t size = strlen(path) + 1;
	struct item *item = must(calloc(1, sizeof(*item) + size));

	item->crawl = crawl;
	item->target = target;
	memcpy(item->path, path, size);
	crawl->bytes += sizeof(*item) + size;
	return item;
}

void
item_free(struct item *item)
{
	item->crawl->bytes -= sizeof(*item) + strlen(item->path) + 1;
	free(item);
}

void
item_push(struct item *item, unsigned proc)
{
	item->proc = proc;
	TAILQ_INSERT_HEAD(&item->crawl->ready, item, entry);
}

void
item_append(struct item *item, unsigned proc)
{
	item->proc = proc;
	TAILQ_INSERT_TAIL(&item->crawl->ready, item, entry);
}

void
item_rest(struct item *item)
{
	item->due = clock_now() + PAUSE;
	TAILQ_INSERT_TAIL(&item->crawl->resting, item, entry);
}

void
item_finish(struct item *item)
{
	struct progress *progress = &item->crawl->task->progress;

	if (!crawl_loads(item->crawl->pass))
		progress->found++;
	else if (!item->passage)
		progress->done++;
	item_free(item);
}

void
item_give_up(struct item *item, const char *cause)
{
	struct shortfall *shortfall = &item->crawl->task->shortfall;

	if (item->crawl->pass != CRAWL_COUNT && !item->passage && shortfall->unreadable++ == 0) {
		shortfall->target = item->target;
		shortfall->cause = cause;
		snprintf(shortfall->path, sizeof(shortfall->path), "%s", item->path);
	}
	item_free(item);
}

static void
wake_soon(struct crawl *crawl)
{
	if (!evtimer_pending(crawl->wake, NULL))
		evtimer_add(crawl->wake, &(struct timeval){ 0 });
}

static void
on_reply(struct request *request, void *context)
{
	struct item *item = context;
	struct crawl *crawl = item->crawl;

	crawl->front->background_calls--;
	crawl->calls--;
	crawl->pages -= proc_is_readdir(&procs[item->proc]);
	if (item->proc == NFS3_READ)
		fill_on_reply(item, request);
	else if (request->outcome != OUTCOME_REPLIED)
		item_give_up(item, "nfsplusd is stopping");
	else if (request_succeeded(request))
		visit_on_success(item, request);
	else
		visit_on_failure(item, reply_status(&request->reply));
	request_free(request);
	wake_soon(crawl);
}

static void
send_call(struct item *item)
{
	struct crawl *crawl = item->crawl;
	struct request *request = request_new(item->proc, &crawl->task->caller);

	if (item->proc == NFS3_READ) {
		fill_prepare(item, request);
	} else {
		TAILQ_REMOVE(&crawl->ready, item, entry);
		visit_prepare(item, &request->call.args);
	}
	crawl->calls++;
	crawl->pages += proc_is_readdir(request->call.proc);
	crawl->front->background_calls++;
	front_wake(crawl->front);
	request_submit(request, crawl->front->exports[item->target->export].stages, on_reply, item);
}

/* Only a page makes more items. Those that rest will give their memory back. */
static bool
may_list(const struct crawl *crawl, const struct item *item)
{
	if (crawl->bytes < CRAWL_EASY_BYTES || item->relists > 0)
		return crawl->pages < MAX_PAGES;
	return crawl->pages == 0 &&
	       (crawl->bytes < CRAWL_MAX_BYTES / 2 || TAILQ_EMPTY(&crawl->resting));
}

/* Passes over a file that the readers have fetched meanwhile. Returns false to wait for them. */
static bool
pay_for(struct crawl *crawl, struct item *item, int64_t now)
{
	uint64_t lack = fill_lack(item);
	enum prefetch_decision verdict =
		lack > 0 ? prefetch_detect_take_credit(crawl->task->guess, lack, now)
			 : PREFETCH_SKIP;

	if (verdict == PREFETCH_SKIP) {
		TAILQ_REMOVE(&crawl->ready, item, entry);
		assert(TAILQ_FIRST(&crawl->ready) != item); /* for the analyzer */
		item_free(item);
		wake_soon(crawl);
		return true;
	}
	if (verdict == PREFETCH_STOP)
		crawl->task->cancelled = crawl->halted = true;
	if (verdict != PREFETCH_CONTINUE)
		return false;
	item->fill.paid = true;
	send_call(item);
	return true;
}

void
crawl_advance(struct crawl *crawl, int64_t now)
{
	unsigned most = crawl->task->sharing != SHARE_MODE_NONE ? MAX_SHARING_CALLS : MAX_CALLS;
	struct item *item;

	while ((item = TAILQ_FIRST(&crawl->resting)) != NULL && item->due <= now) {
		TAILQ_REMOVE(&crawl->resting, item, entry);
		item_push(item, item->proc);
	}
	/* A hit completes at once, so turns are counted too, or clients would have to wait. */
	for (unsigned turn = 0; turn < MAX_CALLS && crawl->calls < most;) {
		bool lists;

		if (crawl->halted || (item = TAILQ_FIRST(&crawl->ready)) == NULL)
			break;
		lists = proc_is_readdir(&procs[item->proc]);
		if (lists && !may_list(crawl, item))
			break;
		turn += lists ? MAX_CALLS / MAX_PAGES : 1;
		if (crawl->pass != CRAWL_PREFETCH || item->proc != NFS3_ACCESS || item->fill.paid)
			send_call(item);
		else if (!pay_for(crawl, item, now))
			break;
	}
}

void
crawl_add_tree(struct crawl *crawl, struct target *target)
{
	struct item *item = item_new(crawl, target, "");

	item->handle = target->handle;
	/* Where data counts, the size is needed too. */
	if (target->type != NF3REG || crawl->pass == CRAWL_COUNT || crawl->pass == CRAWL_METADATA)
		item->attributes.type = target->type;
	visit(item);
}

void
crawl_add_passage(struct crawl *crawl, struct target *target, const struct handle *directory)
{
	struct item *item;

	if (crawl->bytes >= CRAWL_EASY_BYTES)
		return;
	item = item_new(crawl, target, "");
	item->handle = *directory;
	item->attributes.type = NF3DIR;
	item->passage = true;
	item_push(item, NFS3_ACCESS);
}

bool
crawl_in_flight(const struct crawl *crawl)
{
	return crawl->calls > 0;
}

bool
crawl_finished(const struct crawl *crawl)
{
	return crawl->halted ? crawl->calls == 0 : crawl->bytes == 0;
}

struct crawl *
crawl_new(struct front *front, struct task *task, enum crawl_pass pass, struct event *wake)
{
	struct crawl *crawl = NEW(struct crawl);

	*crawl = (struct crawl){ .front = front, .task = task, .pass = pass, .wake = wake };
	TAILQ_INIT(&crawl->ready);
	TAILQ_INIT(&crawl->resting);
	return crawl;
}

void
crawl_free(struct crawl *crawl)
{
	struct item *item, *next;

	assert(crawl->calls == 0);
	TAILQ_CONCAT(&crawl->ready, &crawl->resting, entry);
	for (item = TAILQ_FIRST(&crawl->ready); item != NULL; item = next) {
		next = TAILQ_NEXT(item, entry);
		item_free(item);
	}
	free(crawl);
}
