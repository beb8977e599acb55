#include <stdlib.h>
#include <string.h>

#include "proxy/blocks/prefetch_detect.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/tasks/crawl_item.h"

#define MAX_CALLS 64
#define MAX_READDIRS 8 /* out of MAX_CALLS */

/*
 * READs for the shared tier have a lower limit, because the block cache does not throttle them and
 * they are not charged to `buffers`.
 */
#define MAX_TIER_CALLS 16

/*
 * A retry waits this long, for a recently changed file or directory to become cacheable, or after
 * NFS3ERR_JUKEBOX.
 */
#define RETRY_DELAY (2 * SECOND + 100 * MILLISECOND)

struct crawl_item *
item_new(struct crawl *crawl, struct task_target *target, const char *path)
{
	size_t size = strlen(path) + 1;
	struct crawl_item *item = must(calloc(1, sizeof(*item) + size));

	item->crawl = crawl;
	item->target = target;
	memcpy(item->path, path, size);
	crawl->bytes += sizeof(*item) + size;
	return item;
}

void
item_free(struct crawl_item *item)
{
	item->crawl->bytes -= sizeof(*item) + strlen(item->path) + 1;
	free(item);
}

void
item_push(struct crawl_item *item, unsigned proc)
{
	item->proc = proc;
	TAILQ_INSERT_HEAD(&item->crawl->ready, item, entry);
}

void
item_append(struct crawl_item *item, unsigned proc)
{
	item->proc = proc;
	TAILQ_INSERT_TAIL(&item->crawl->ready, item, entry);
}

void
item_delay(struct crawl_item *item)
{
	item->retry_at = clock_now() + RETRY_DELAY;
	TAILQ_INSERT_TAIL(&item->crawl->delayed, item, entry);
}

void
item_finish(struct crawl_item *item)
{
	struct task_progress *progress = &item->crawl->task->progress;

	if (!crawl_loads(item->crawl->pass))
		progress->found++;
	else if (!item->is_ancestor)
		progress->done++;
	item_free(item);
}

void
item_fail(struct crawl_item *item, const char *error)
{
	struct task_skipped *skipped = &item->crawl->task->skipped;

	if (item->crawl->pass != CRAWL_COUNT && !item->is_ancestor && skipped->unreadable++ == 0) {
		skipped->target = item->target;
		skipped->error = error;
		snprintf(skipped->path, sizeof(skipped->path), "%s", item->path);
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
	struct crawl_item *item = context;
	struct crawl *crawl = item->crawl;

	crawl->front->background_calls--;
	crawl->calls--;
	crawl->readdirs -= proc_is_readdir(&procs[item->proc]);
	if (item->proc == NFS3_READ)
		handle_read_reply(item, request);
	else if (request->outcome != OUTCOME_REPLIED)
		item_fail(item, "nfsplusd is stopping");
	else if (request_succeeded(request))
		handle_success(item, request);
	else
		handle_failure(item, reply_status(&request->reply));
	request_free(request);
	wake_soon(crawl);
}

static void
send_call(struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;
	struct request *request = request_new(item->proc, &crawl->task->caller);

	if (item->proc == NFS3_READ) {
		prepare_read(item, request);
	} else {
		TAILQ_REMOVE(&crawl->ready, item, entry);
		prepare_args(item, &request->call.args);
	}
	crawl->calls++;
	crawl->readdirs += proc_is_readdir(request->call.proc);
	crawl->front->background_calls++;
	front_wake(crawl->front);
	request_submit(request, crawl->front->exports[item->target->export].stages, on_reply, item);
}

/*
 * Only a listing creates items, so this is what bounds their memory. Delayed items will free
 * theirs, so a crawl near the limit waits for them.
 */
static bool
may_list(const struct crawl *crawl, const struct crawl_item *item)
{
	if (crawl->bytes < CRAWL_SOFT_LIMIT || item->relists > 0)
		return crawl->readdirs < MAX_READDIRS;
	return crawl->readdirs == 0 &&
	       (crawl->bytes < CRAWL_HARD_LIMIT / 2 || TAILQ_EMPTY(&crawl->delayed));
}

/*
 * Takes prefetch credit for a file and sends its ACCESS, or skips a file that the readers have
 * fetched meanwhile. Returns false if the crawl must wait for the readers, or stop.
 */
static bool
charge_prefetch(struct crawl *crawl, struct crawl_item *item, int64_t now)
{
	uint64_t missing = uncached_bytes(item);
	enum prefetch_decision action =
		missing > 0 ? prefetch_detect_take_credit(crawl->task->prefetch_dir, missing, now)
			    : PREFETCH_SKIP;

	if (action == PREFETCH_SKIP) {
		TAILQ_REMOVE(&crawl->ready, item, entry);
		assert(TAILQ_FIRST(&crawl->ready) != item); /* for the static analyzer */
		item_free(item);
		wake_soon(crawl);
		return true;
	}
	if (action == PREFETCH_STOP)
		crawl->task->cancelled = crawl->halted = true;
	if (action != PREFETCH_CONTINUE)
		return false;
	item->load.charged = true;
	send_call(item);
	return true;
}

void
crawl_advance(struct crawl *crawl, int64_t now)
{
	unsigned max_calls =
		crawl->task->share_mode != SHARE_MODE_NONE ? MAX_TIER_CALLS : MAX_CALLS;
	struct crawl_item *item;

	while ((item = TAILQ_FIRST(&crawl->delayed)) != NULL && item->retry_at <= now) {
		TAILQ_REMOVE(&crawl->delayed, item, entry);
		item_push(item, item->proc);
	}
	/*
	 * A cache hit completes at once and frees its place in `calls`. So `sent` is limited too,
	 * or this loop would keep the worker from its clients.
	 */
	for (unsigned sent = 0; sent < MAX_CALLS && crawl->calls < max_calls;) {
		bool is_readdir;

		if (crawl->halted || (item = TAILQ_FIRST(&crawl->ready)) == NULL)
			break;
		is_readdir = proc_is_readdir(&procs[item->proc]);
		if (is_readdir && !may_list(crawl, item))
			break;
		sent += is_readdir ? MAX_CALLS / MAX_READDIRS : 1;
		if (crawl->pass != CRAWL_PREFETCH || item->proc != NFS3_ACCESS ||
		    item->load.charged)
			send_call(item);
		else if (!charge_prefetch(crawl, item, now))
			break;
	}
}

void
crawl_add_tree(struct crawl *crawl, struct task_target *target)
{
	struct crawl_item *item = item_new(crawl, target, "");

	item->handle = target->handle;
	/* Leaving the type unknown causes a GETATTR, for the passes that need a file's size. */
	if (target->type != NF3REG || crawl->pass == CRAWL_COUNT || crawl->pass == CRAWL_METADATA)
		item->attributes.type = target->type;
	visit_item(item);
}

void
crawl_add_ancestor(struct crawl *crawl, struct task_target *target, const struct handle *dir)
{
	struct crawl_item *item;

	if (crawl->bytes >= CRAWL_SOFT_LIMIT)
		return;
	item = item_new(crawl, target, "");
	item->handle = *dir;
	item->attributes.type = NF3DIR;
	item->is_ancestor = true;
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
	TAILQ_INIT(&crawl->delayed);
	return crawl;
}

void
crawl_free(struct crawl *crawl)
{
	struct crawl_item *item, *next;

	assert(crawl->calls == 0);
	TAILQ_CONCAT(&crawl->ready, &crawl->delayed, entry);
	for (item = TAILQ_FIRST(&crawl->ready); item != NULL; item = next) {
		next = TAILQ_NEXT(item, entry);
		item_free(item);
	}
	free(crawl);
}
