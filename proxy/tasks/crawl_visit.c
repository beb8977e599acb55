#include <string.h>
#include <sys/stat.h>

#include "proxy/meta/meta.h"
#include "proxy/tasks/crawl_item.h"

#define READDIR_SIZE (64 * 1024)
#define MAX_RELISTS 2

/* Linux asks for these bits when it opens a directory. */
#define DIRECTORY_ACCESS                                                                           \
	(ACCESS3_READ | ACCESS3_LOOKUP | ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE)

static enum listing_state
cached_listing_state(const struct crawl_item *item)
{
	const struct service *service = item->crawl->front->service;
	struct meta_export *cache =
		meta_find_export(service->meta, &service->exports[item->target->export]);
	nfs_fh3 dir = handle_view(&item->handle);

	return cache != NULL ? metacache_listing_state(cache, &dir, meta_now()) : LISTING_UNCACHED;
}

/*
 * To save calls, a measure sends ACCESS only for a file that fails this check of its mode. Root
 * counts as "other", because it may be squashed.
 */
static bool
looks_readable(const fattr3 *file, const struct credential *caller)
{
	bool member = caller->gid == file->gid;

	if (caller->uid == 0)
		return (file->mode & S_IROTH) != 0;
	if (caller->uid == file->uid)
		return (file->mode & S_IRUSR) != 0;
	for (uint32_t i = 0; i < caller->group_count; i++)
		member |= caller->groups[i] == file->gid;
	return (file->mode & (member ? S_IRGRP : S_IROTH)) != 0;
}

/*
 * Files are prefetched in the order of the listing, which is the order of a reader that does not
 * shuffle.
 */
static void
visit_for_prefetch(struct crawl_item *item)
{
	if (item->attributes.type == NF3REG)
		item_append(item, NFS3_ACCESS);
	else if (item->path[0] == '\0')
		item_push(item, NFS3_READDIRPLUS);
	else
		item_free(item);
}

void
visit_item(struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;
	ftype3 type = item->attributes.type;
	bool measured = crawl->pass == CRAWL_MEASURE && type == NF3REG;

	if (type == TYPE_UNKNOWN) {
		item_push(item, NFS3_GETATTR);
	} else if (crawl->pass == CRAWL_PREFETCH) {
		visit_for_prefetch(item);
	} else if (type == NF3DIR && cached_listing_state(item) == LISTING_UNCACHED) {
		crawl->task->skipped.uncached += crawl->pass != CRAWL_COUNT;
		item_free(item);
	} else if (crawl_loads(crawl->pass) && type != NF3LNK) {
		item_push(item, PROC_GETACL); /* for `ls -l`; ACCESS comes next */
	} else if (crawl_loads(crawl->pass) ||
		   (measured && !looks_readable(&item->attributes, &crawl->task->caller))) {
		item_push(item, NFS3_ACCESS);
	} else if (measured) {
		measure_file(item);
	} else if (type == NF3DIR) {
		item_push(item, NFS3_READDIRPLUS);
	} else {
		item_finish(item);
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
add_child(const struct crawl_item *dir, struct listing_entry *entry)
{
	const fattr3 *attributes = reply_optional_attributes(&entry->attributes);
	char path[PATH_MAX];
	int size = snprintf(path, sizeof(path), "%s/%.*s", dir->path, (int)entry->name_size,
			    entry->name);
	struct crawl_item *item = item_new(dir->crawl, dir->target, path);

	if (size >= (int)sizeof(path) || item->crawl->bytes > CRAWL_HARD_LIMIT) {
		item_fail(item, "it lies too deep; name a folder nearer to it");
	} else if (entry->handle.handle_follows && attributes != NULL) {
		handle_set(&item->handle, &entry->handle.post_op_fh3_u.handle);
		item->attributes = *attributes;
		visit_item(item);
	} else {
		item->handle = dir->handle;
		item_push(item, NFS3_LOOKUP);
	}
}

/* A directory that changed too recently for its listing to be cached is listed again later. */
static void
end_listing(struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;
	enum listing_state state =
		crawl_loads(crawl->pass) ? cached_listing_state(item) : LISTING_COMPLETE;

	if (state == LISTING_TOO_YOUNG && item->relists < MAX_RELISTS) {
		item->relists++;
		item->cookie = 0;
		memset(item->verifier, 0, sizeof(item->verifier));
		item_delay(item);
		return;
	}
	crawl->task->skipped.unkept += state != LISTING_COMPLETE && state != LISTING_NO_TTL;
	item_finish(item);
}

static void
handle_readdir_reply(struct crawl_item *item, const struct listing *listing)
{
	struct crawl *crawl = item->crawl;
	bool in_order = crawl->pass == CRAWL_PREFETCH;
	bool below_soft_limit = crawl->bytes < CRAWL_SOFT_LIMIT;
	uint64_t sent_cookie = item->cookie;
	struct listing_cursor cursor;
	struct listing_entry entry;

	/*
	 * Push the item before its entries, so that the next READDIR waits for them. It is moved to
	 * the top below if there is memory to spare.
	 */
	item_push(item, item->proc);
	listing_open(&cursor, listing, item->proc == NFS3_READDIRPLUS);
	while (listing_next(&cursor, &entry)) {
		item->cookie = entry.cookie;
		if (item->relists == 0 && is_child(&entry))
			add_child(item, &entry);
	}
	memcpy(item->verifier, listing->verifier, sizeof(item->verifier));
	if (!cursor.eof && item->cookie != sent_cookie && !below_soft_limit && !in_order)
		return;
	TAILQ_REMOVE(&crawl->ready, item, entry);
	if (cursor.eof)
		end_listing(item);
	else if (item->cookie == sent_cookie)
		item_fail(item, "the NAS's listing does not advance");
	else if (in_order)
		item_append(item, item->proc);
	else
		item_push(item, item->proc);
}

/* Chooses the next call for each type of object, once its permissions are known. */
static void
handle_access_reply(struct crawl_item *item, uint32_t granted)
{
	if (item->is_ancestor) {
		item_finish(item);
		return;
	}
	switch (item->attributes.type) {
	case NF3DIR:
		/*
		 * The NAS might list a directory that ACCESS denies, but the kernel would not ask.
		 */
		if ((granted & ACCESS3_READ) == 0)
			item_fail(item, "permission denied");
		else
			item_push(item, NFS3_READDIRPLUS);
		break;
	case NF3LNK:
		item_push(item, NFS3_READLINK);
		break;
	case NF3REG:
		if ((granted & ACCESS3_READ) == 0)
			item_fail(item, "permission denied");
		else if (item->crawl->pass == CRAWL_MEASURE)
			measure_file(item);
		else if (item->crawl->pass == CRAWL_METADATA)
			item_finish(item);
		else
			start_load(item);
		break;
	default:
		item_finish(item);
	}
}

void
handle_success(struct crawl_item *item, struct request *request)
{
	struct reply *reply = &request->reply;

	switch (item->proc) {
	case NFS3_LOOKUP:
		handle_set(&item->handle, reply_parts(reply, request->call.proc).child);
		visit_item(item);
		break;
	case NFS3_GETATTR:
		item->attributes = *reply_attributes(reply, request->call.proc);
		if (item->attributes.type == TYPE_UNKNOWN)
			item_fail(item, "the NAS gives it no type");
		else
			visit_item(item);
		break;
	case PROC_GETACL:
		item_push(item, NFS3_ACCESS);
		break;
	case NFS3_ACCESS:
		handle_access_reply(item, reply->results.access.ACCESS3res_u.resok.access);
		break;
	case NFS3_READDIR:
	case NFS3_READDIRPLUS:
		handle_readdir_reply(item, &reply->results.listing);
		break;
	default:
		item_finish(item);
	}
}

void
handle_failure(struct crawl_item *item, nfsstat3 status)
{
	if (status == NFS3ERR_JUKEBOX)
		item_delay(item);
	else if (status == NFS3ERR_NOTSUPP && item->proc == NFS3_READDIRPLUS)
		item_push(item, NFS3_READDIR);
	else if (status == NFS3ERR_NOENT || status == NFS3ERR_STALE)
		item_free(item); /* it has been removed meanwhile */
	else if (item->proc == PROC_GETACL)
		item_push(item, NFS3_ACCESS); /* a job can run without a cached ACL */
	else if (status == NFS3ERR_ACCES || status == NFS3ERR_PERM)
		item_fail(item, "permission denied");
	else
		item_fail(item, nfsstat3_to_str(status));
}

void
prepare_args(struct crawl_item *item, union proc_args *args)
{
	args->handle = handle_view(&item->handle);
	switch (item->proc) {
	case NFS3_LOOKUP:
		args->name.name = strrchr(item->path, '/') + 1;
		break;
	case NFS3_ACCESS:
		args->access.access =
			item->attributes.type == NF3DIR ? DIRECTORY_ACCESS : FILE_ACCESS;
		break;
	case PROC_GETACL:
		args->getacl.mask =
			ACL_MASK_ACCESS | (item->attributes.type == NF3DIR ? ACL_MASK_DEFAULT : 0);
		break;
	case NFS3_READDIR:
		args->readdir.cookie = item->cookie;
		memcpy(args->readdir.cookieverf, item->verifier, sizeof(item->verifier));
		args->readdir.count = READDIR_SIZE;
		break;
	case NFS3_READDIRPLUS:
		args->readdirplus.cookie = item->cookie;
		memcpy(args->readdirplus.cookieverf, item->verifier, sizeof(item->verifier));
		args->readdirplus.dircount = args->readdirplus.maxcount = READDIR_SIZE;
		break;
	default:
		break;
	}
}
