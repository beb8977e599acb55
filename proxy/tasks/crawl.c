#include "proxy/tasks/crawl.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/meta/meta.h"

#define MAX_CALLS 64
#define MAX_PAGES 8 /* of those calls */
#define PAGE_SIZE_ASKED (64 * 1024)

/* Of items. Past the first, one page is read at a time; past the second, a tree is too deep. */
#define EASY_BYTES ((size_t)2 << 20)
#define MAX_BYTES ((size_t)16 << 20)

/* For a directory to age, or a NAS that said JUKEBOX. */
#define PAUSE (2 * SECOND + 100 * MILLISECOND)
#define MAX_RELISTS 2

/* What Linux asks when it opens one. */
#define FILE_ACCESS (ACCESS3_READ | ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_EXECUTE)
#define DIRECTORY_ACCESS                                                                           \
	(ACCESS3_READ | ACCESS3_LOOKUP | ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE)

#define TYPE_UNKNOWN ((ftype3)0)

/* A file or directory that is not done with. */
struct item {
	TAILQ_ENTRY(item) entry; /* unless its call is in flight */
	struct crawl *crawl;
	const struct target *target;
	unsigned proc;        /* its next call */
	struct handle handle; /* for a LOOKUP, that of its directory */
	ftype3 type;
	bool passage;
	int64_t due; /* while it rests */

	uint64_t cookie;
	cookieverf3 verifier;
	unsigned relists; /* for the cache's sake alone: the entries have been seen to */

	char path[]; /* from the target, with a slash before each name */
};

TAILQ_HEAD(item_queue, item);

struct crawl {
	struct front *front;
	struct task *task;
	enum crawl_pass pass;
	struct event *wake;

	struct item_queue ready;   /* a stack */
	struct item_queue resting; /* by `due` */
	size_t bytes;
	unsigned calls, pages;
};

static struct item *
item_new(struct crawl *crawl, const struct target *target, const char *path)
{
	size_t size = strlen(path) + 1;
	struct item *item = must(calloc(1, sizeof(*item) + size));

	item->crawl = crawl;
	item->target = target;
	memcpy(item->path, path, size);
	crawl->bytes += sizeof(*item) + size;
	return item;
}

static void
item_free(struct item *item)
{
	item->crawl->bytes -= sizeof(*item) + strlen(item->path) + 1;
	free(item);
}

static void
push(struct item *item, unsigned proc)
{
	item->proc = proc;
	TAILQ_INSERT_HEAD(&item->crawl->ready, item, entry);
}

static void
rest(struct item *item)
{
	item->due = clock_now() + PAUSE;
	TAILQ_INSERT_TAIL(&item->crawl->resting, item, entry);
}

static void
finish(struct item *item)
{
	struct progress *progress = &item->crawl->task->progress;

	if (item->crawl->pass == CRAWL_COUNT)
		progress->found++;
	else if (!item->passage)
		progress->done++;
	item_free(item);
}

static void
give_up(struct item *item, const char *cause)
{
	struct shortfall *shortfall = &item->crawl->task->shortfall;

	if (item->crawl->pass == CRAWL_LOAD && !item->passage && shortfall->unreadable++ == 0) {
		shortfall->target = item->target;
		shortfall->cause = cause;
		snprintf(shortfall->path, sizeof(shortfall->path), "%s", item->path);
	}
	item_free(item);
}

static enum listing_state
listing_state(const struct item *item)
{
	const struct service *service = item->crawl->front->service;
	struct volume *volume = meta_volume(service->meta, &service->exports[item->target->export]);
	nfs_fh3 directory = handle_view(&item->handle);

	return volume != NULL ? metacache_listing_state(volume, &directory, meta_now())
			      : LISTING_UNCACHED;
}

/* For an item whose handle is known. */
static void
visit(struct item *item)
{
	struct crawl *crawl = item->crawl;

	if (item->type == TYPE_UNKNOWN) {
		push(item, NFS3_GETATTR);
	} else if (item->type == NF3DIR && listing_state(item) == LISTING_UNCACHED) {
		crawl->task->shortfall.uncached += crawl->pass == CRAWL_LOAD;
		item_free(item);
	} else if (crawl->pass == CRAWL_LOAD) {
		push(item, NFS3_ACCESS);
	} else if (item->type == NF3DIR) {
		push(item, NFS3_READDIRPLUS);
	} else {
		finish(item);
	}
}

static bool
is_child(const struct listing_entry *entry)
{
	return entry->name_size > 0 && !listing_entry_is(entry, ".") &&
	       !listing_entry_is(entry, "..") &&
	       memchr(entry->name, '/', entry->name_size) == NULL &&
	       memchr(entry->name, '\0', entry->name_size) == NULL;
}

static void
add_child(const struct item *directory, struct listing_entry *entry)
{
	const fattr3 *attributes = attributes_if_any(&entry->attributes);
	char path[PATH_MAX];
	int size = snprintf(path, sizeof(path), "%s/%.*s", directory->path, (int)entry->name_size,
			    entry->name);
	struct item *item = item_new(directory->crawl, directory->target, path);

	if (size >= (int)sizeof(path) || item->crawl->bytes > MAX_BYTES) {
		give_up(item, "it lies too deep; name a folder nearer to it");
	} else if (entry->handle.handle_follows && attributes != NULL) {
		handle_set(&item->handle, &entry->handle.post_op_fh3_u.handle);
		item->type = attributes->type;
		visit(item);
	} else {
		item->handle = directory->handle;
		push(item, NFS3_LOOKUP);
	}
}

static void
end_listing(struct item *item)
{
	struct crawl *crawl = item->crawl;
	enum listing_state state = crawl->pass == CRAWL_LOAD ? listing_state(item) : LISTING_WHOLE;

	if (state == LISTING_TOO_YOUNG && item->relists < MAX_RELISTS) {
		item->relists++;
		item->cookie = 0;
		memset(item->verifier, 0, sizeof(item->verifier));
		rest(item);
		return;
	}
	crawl->task->shortfall.unkept += state != LISTING_WHOLE;
	finish(item);
}

static void
on_page(struct item *item, const struct listing *listing)
{
	struct crawl *crawl = item->crawl;
	bool roomy = crawl->bytes < EASY_BYTES;
	uint64_t asked = item->cookie;
	struct listing_cursor cursor;
	struct listing_entry entry;

	/* The next page waits beneath this one's entries, unless there is room to read ahead. */
	push(item, item->proc);
	listing_open(&cursor, listing, item->proc == NFS3_READDIRPLUS);
	while (listing_next(&cursor, &entry)) {
		item->cookie = entry.cookie;
		if (item->relists == 0 && is_child(&entry))
			add_child(item, &entry);
	}
	memcpy(item->verifier, listing->verifier, sizeof(item->verifier));
	if (!cursor.eof && item->cookie != asked && !roomy)
		return;
	TAILQ_REMOVE(&crawl->ready, item, entry);
	if (cursor.eof)
		end_listing(item);
	else if (item->cookie == asked)
		give_up(item, "the NAS's listing does not advance");
	else
		push(item, item->proc);
}

/* The one place that decides what else an object of each type needs. */
static void
on_access(struct item *item, uint32_t granted)
{
	if (item->passage) {
		finish(item);
		return;
	}
	switch (item->type) {
	case NF3DIR:
		/* The NAS may list more than ACCESS promises, and the kernel would not ask it to.
		 */
		if ((granted & ACCESS3_READ) == 0)
			give_up(item, "permission denied");
		else
			push(item, NFS3_READDIRPLUS);
		break;
	case NF3LNK:
		push(item, NFS3_READLINK);
		break;
	case NF3REG:
		if ((granted & ACCESS3_READ) == 0)
			give_up(item, "permission denied");
		else
			finish(item);
		break;
	default:
		finish(item);
	}
}

static void
on_success(struct item *item, struct request *request)
{
	struct reply *reply = &request->reply;

	switch (item->proc) {
	case NFS3_LOOKUP:
		handle_set(&item->handle, reply_parts(reply, request->call.proc).child);
		visit(item);
		break;
	case NFS3_GETATTR:
		item->type = reply_attributes(reply, request->call.proc)->type;
		if (item->type == TYPE_UNKNOWN)
			give_up(item, "the NAS gives it no type");
		else
			visit(item);
		break;
	case NFS3_ACCESS:
		on_access(item, reply->results.access.ACCESS3res_u.resok.access);
		break;
	case NFS3_READDIR:
	case NFS3_READDIRPLUS:
		on_page(item, &reply->results.listing);
		break;
	default:
		finish(item);
	}
}

static void
on_failure(struct item *item, nfsstat3 status)
{
	if (status == NFS3ERR_JUKEBOX)
		rest(item);
	else if (status == NFS3ERR_NOTSUPP && item->proc == NFS3_READDIRPLUS)
		push(item, NFS3_READDIR);
	else if (status == NFS3ERR_NOENT || status == NFS3ERR_STALE)
		item_free(item); /* removed meanwhile */
	else if (status == NFS3ERR_ACCES || status == NFS3ERR_PERM)
		give_up(item, "permission denied");
	else
		give_up(item, nfsstat3_to_str(status));
}

static void
on_reply(struct request *request, void *context)
{
	struct item *item = context;
	struct crawl *crawl = item->crawl;

	crawl->front->calls--;
	crawl->calls--;
	crawl->pages -= proc_lists(&procs[item->proc]);
	if (request->outcome != OUTCOME_REPLIED)
		give_up(item, "nfsplusd is stopping");
	else if (request_succeeded(request))
		on_success(item, request);
	else
		on_failure(item, reply_status(&request->reply));
	request_free(request);
	if (!evtimer_pending(crawl->wake, NULL))
		evtimer_add(crawl->wake, &(struct timeval){ 0 });
}

static void
fill_arguments(union proc_args *args, struct item *item)
{
	args->handle = handle_view(&item->handle);
	switch (item->proc) {
	case NFS3_LOOKUP:
		args->name.name = strrchr(item->path, '/') + 1;
		break;
	case NFS3_ACCESS:
		args->access.access = item->type == NF3DIR ? DIRECTORY_ACCESS : FILE_ACCESS;
		break;
	case NFS3_READDIR:
		args->readdir.cookie = item->cookie;
		memcpy(args->readdir.cookieverf, item->verifier, sizeof(item->verifier));
		args->readdir.count = PAGE_SIZE_ASKED;
		break;
	case NFS3_READDIRPLUS:
		args->readdirplus.cookie = item->cookie;
		memcpy(args->readdirplus.cookieverf, item->verifier, sizeof(item->verifier));
		args->readdirplus.dircount = args->readdirplus.maxcount = PAGE_SIZE_ASKED;
		break;
	default:
		break;
	}
}

static void
send_call(struct item *item)
{
	struct crawl *crawl = item->crawl;
	struct request *request = request_new(item->proc, &crawl->task->caller);

	fill_arguments(&request->call.args, item);
	crawl->calls++;
	crawl->pages += proc_lists(request->call.proc);
	crawl->front->calls++;
	front_wake(crawl->front);
	request_pass(request, crawl->front->gates[item->target->export].stages, on_reply, item);
}

/* Only a page makes more items. Those that rest will give their memory back. */
static bool
may_list(const struct crawl *crawl, const struct item *item)
{
	if (crawl->bytes < EASY_BYTES || item->relists > 0)
		return crawl->pages < MAX_PAGES;
	return crawl->pages == 0 && (crawl->bytes < MAX_BYTES / 2 || TAILQ_EMPTY(&crawl->resting));
}

void
crawl_advance(struct crawl *crawl, int64_t now)
{
	struct item *item;

	while ((item = TAILQ_FIRST(&crawl->resting)) != NULL && item->due <= now) {
		TAILQ_REMOVE(&crawl->resting, item, entry);
		push(item, item->proc);
	}
	/* A hit completes at once, so turns are counted too, or clients would wait for the crawl.
	 */
	for (unsigned turn = 0; turn < MAX_CALLS && crawl->calls < MAX_CALLS;) {
		bool lists;

		if ((item = TAILQ_FIRST(&crawl->ready)) == NULL)
			break;
		lists = proc_lists(&procs[item->proc]);
		if (lists && !may_list(crawl, item))
			break;
		turn += lists ? MAX_CALLS / MAX_PAGES : 1;
		TAILQ_REMOVE(&crawl->ready, item, entry);
		send_call(item);
	}
}

void
crawl_add_tree(struct crawl *crawl, const struct target *target)
{
	struct item *item = item_new(crawl, target, "");

	item->handle = target->handle;
	item->type = target->type;
	visit(item);
}

void
crawl_add_passage(struct crawl *crawl, const struct target *target, const struct handle *directory)
{
	struct item *item;

	if (crawl->bytes >= EASY_BYTES)
		return;
	item = item_new(crawl, target, "");
	item->handle = *directory;
	item->type = NF3DIR;
	item->passage = true;
	push(item, NFS3_ACCESS);
}

bool
crawl_in_flight(const struct crawl *crawl)
{
	return crawl->calls > 0;
}

bool
crawl_finished(const struct crawl *crawl)
{
	return crawl->bytes == 0;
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
