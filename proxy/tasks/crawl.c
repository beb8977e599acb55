#include "proxy/tasks/crawl.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "proxy/blocks/prefetch_detect.h"
#include "proxy/core/cache_load.h"
#include "proxy/front/mount_resolve.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"
#include "proxy/tasks/symlink_walk.h"

#define MAX_CALLS 64
#define MAX_READDIRS 8 /* out of MAX_CALLS */

/*
 * Loads for the shared tier have a lower limit, because the block cache does not throttle them and
 * they are not charged to `buffers`.
 */
#define MAX_TIER_CALLS 16

/* A retry waits this long for a changed object to become cacheable, or after NFS3ERR_JUKEBOX. */
#define RETRY_DELAY (2 * SECOND + 100 * MILLISECOND)

#define MAX_RETRIES 3 /* of loading one file */

#define READDIR_SIZE (64 * 1024)
#define MAX_RELISTS 2 /* of one directory */

/*
 * These limit the bytes of a crawl's items. Above the soft limit, only one READDIR is in flight.
 * Above the hard limit, new entries fail as too deep.
 */
#define CRAWL_SOFT_LIMIT ((size_t)4 << 20)
#define CRAWL_HARD_LIMIT ((size_t)24 << 20)

#define TYPE_UNKNOWN ((ftype3)0)

/* As the next call of an item, this stands for a question to mountd. */
#define ASK_MOUNTD NFS3_NULL

#define TOO_DEEP "its path is too deep; give a directory nearer to it"

/* The state of loading one file's data, with several cache loads in flight. */
struct crawl_load {
	uint64_t offset; /* of the next cache load */
	uint64_t loaded;
	unsigned pending;           /* cache loads in flight */
	struct load_result failure; /* of the first that failed; until then LOAD_CACHED */
	unsigned retries;
	bool charged; /* prefetch credit has been taken for the file */
};

/* A file or directory that the crawl has not finished with. */
struct crawl_item {
	TAILQ_ENTRY(crawl_item) entry; /* in `ready` or `delayed`, while it has a call to send */
	struct crawl *crawl;
	struct task_target *target;
	unsigned proc;        /* the next call; NFS3_READ stands for a cache load */
	struct handle handle; /* for a LOOKUP, the directory's handle */
	fattr3 attributes;    /* a target that is not a regular file has only `type` */
	bool is_ancestor;     /* it is only on the path to the target */
	int64_t retry_at;     /* while it is in `delayed` */

	/* Where datasets overlap, a file counts for each, but only once for the task. */
	bool in_scope, in_task;
	bool in_visited; /* its handle is in `visited`, so its other hard links are skipped */
	bool linked;     /* a symbolic link has led to it */

	struct symlink_walk *walk; /* while a link is followed; the calls are then the walk's */

	uint64_t cookie;
	cookieverf3 verifier;
	unsigned relists; /* repeats of the listing, which only fill the cache and add no items */

	struct crawl_load load;

	/* Both have a slash before each name. */
	char *real_path; /* from the export's root, without symbolic links; stored after `path` */
	char path[];     /* relative to the target */
};

TAILQ_HEAD(crawl_queue, crawl_item);

struct crawl {
	struct front *front;
	struct task *task;
	enum crawl_pass pass;
	struct event *wake;

	struct crawl_queue ready;   /* items with a call to send; mostly used as a stack */
	struct crawl_queue delayed; /* items that wait for a retry, sorted by `retry_at` */
	size_t bytes;               /* of all items, so 0 when the crawl is done */
	unsigned calls, readdirs;   /* in flight */
	bool halted;                /* no more calls are sent */

	struct visited *visited, own_visited;
	struct symlink_walk_dirs *known_dirs; /* NULL until a link is followed */
};

/* Returns true for the passes that a warm-up reports as its progress. */
static bool
crawl_loads(enum crawl_pass pass)
{
	return pass == CRAWL_METADATA || pass == CRAWL_DATA;
}

/* Returns true for the passes whose result says what they have left out. */
static bool
crawl_reports(enum crawl_pass pass)
{
	return crawl_loads(pass) || pass == CRAWL_MEASURE;
}

static size_t
item_size(const char *path, const char *real_path)
{
	return sizeof(struct crawl_item) + strlen(path) + 1 + strlen(real_path) + 1;
}

static struct crawl_item *
item_new(struct crawl *crawl, struct task_target *target, const char *path, const char *real_path)
{
	struct crawl_item *item = must(calloc(1, item_size(path, real_path)));

	item->crawl = crawl;
	item->target = target;
	item->in_scope = item->in_task = true;
	item->real_path = stpcpy(item->path, path) + 1;
	memcpy(item->real_path, real_path, strlen(real_path) + 1);
	crawl->bytes += item_size(path, real_path);
	return item;
}

/* Returns an item for a target or for what a link leads to. `real_path` has no leading slash. */
static struct crawl_item *
item_new_root(struct crawl *crawl, struct task_target *target, const char *path,
	      const char *real_path)
{
	char slashed[PATH_MAX + 1];

	snprintf(slashed, sizeof(slashed), "%s%s", *real_path != '\0' ? "/" : "", real_path);
	return item_new(crawl, target, path, slashed);
}

static void
item_free(struct crawl_item *item)
{
	item->crawl->bytes -= item_size(item->path, item->real_path);
	free(item->walk);
	free(item);
}

/* Makes a key for `visited` from a path or a handle. Scope 0 is that of the whole task. */
static uint64_t
visited_key(const struct crawl_item *item, unsigned scope, const void *bytes, size_t size)
{
	return XXH3_64bits_withSeed(bytes, size, (uint64_t)item->target->export << 32 | scope);
}

/*
 * Each of these three returns false if the crawl reaches the item by another way in this scope. The
 * last two also record the item in `visited`.
 */
typedef bool first_visit_fn(const struct crawl_item *item, unsigned scope);

static bool
first_visit_of_child(const struct crawl_item *item, unsigned scope)
{
	return !visited_has(item->crawl->visited,
			    visited_key(item, scope, item->real_path, strlen(item->real_path)));
}

static bool
first_visit_of_root(const struct crawl_item *item, unsigned scope)
{
	struct visited *visited = item->crawl->visited;
	const char *path = item->real_path;

	for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/'))
		if (visited_has(visited, visited_key(item, scope, path, (size_t)(slash - path))))
			return false;
	return visited_add(visited, visited_key(item, scope, path, strlen(path)));
}

static bool
first_visit_of_hard_link(const struct crawl_item *item, unsigned scope)
{
	nfs_fh3 file = handle_view(&item->handle);

	return visited_add(item->crawl->visited,
			   visited_key(item, scope, file.data.data_val, file.data.data_len));
}

/* Returns false, and frees the item, if it counts neither for its scope nor for the task. */
static bool
item_keep_if_new(struct crawl_item *item, first_visit_fn *first_visit)
{
	unsigned scope = item->target->scope;

	if (item->crawl->pass == CRAWL_PREFETCH)
		return true;
	item->in_scope = item->in_scope && first_visit(item, scope);
	item->in_task = scope == 0 ? item->in_scope : item->in_task && first_visit(item, 0);
	if (item->in_scope || item->in_task)
		return true;
	item_free(item);
	return false;
}

static bool
is_listed_file(const struct crawl_item *item)
{
	return item->target->type == NF3REG && !item->is_ancestor;
}

/*
 * Makes `proc` the next call of the item, and the item the next to be sent. But a target that is a
 * file goes behind the earlier such targets at the front, so that a list is loaded from its start.
 */
static void
item_push(struct crawl_item *item, unsigned proc)
{
	struct crawl_queue *ready = &item->crawl->ready;
	struct crawl_item *next = TAILQ_FIRST(ready);

	item->proc = proc;
	while (next != NULL && is_listed_file(item) && is_listed_file(next) &&
	       next->target < item->target)
		next = TAILQ_NEXT(next, entry);
	if (next != NULL)
		TAILQ_INSERT_BEFORE(next, item, entry);
	else
		TAILQ_INSERT_TAIL(ready, item, entry);
}

/* Like item_push(), but behind all other ready items. */
static void
item_append(struct crawl_item *item, unsigned proc)
{
	item->proc = proc;
	TAILQ_INSERT_TAIL(&item->crawl->ready, item, entry);
}

/* Sends the item's call again after RETRY_DELAY. */
static void
item_delay(struct crawl_item *item)
{
	item->retry_at = clock_now() + RETRY_DELAY;
	TAILQ_INSERT_TAIL(&item->crawl->delayed, item, entry);
}

/* Counts the item as done, and frees it. */
static void
item_finish(struct crawl_item *item)
{
	struct task_progress *progress = &item->crawl->task->progress;

	if (!crawl_loads(item->crawl->pass))
		progress->found += item->in_task;
	else if (!item->is_ancestor)
		progress->done += item->in_task;
	item_free(item);
}

static void
count_skipped(const struct crawl_item *item, struct skipped_files *files, const char *error)
{
	if (!crawl_reports(item->crawl->pass) || item->is_ancestor || !item->in_task ||
	    files->count++ > 0)
		return;
	files->target = item->target;
	files->error = error;
	snprintf(files->path, sizeof(files->path), "%s", item->path);
}

/* Counts the item as unreadable, and frees it. */
static void
item_fail(struct crawl_item *item, const char *error)
{
	if (item->crawl->pass == CRAWL_LOCATE) {
		item->target->state = TARGET_FAILED;
		item->target->error = error;
	}
	item->target->unreadable += item->in_scope && !item->is_ancestor;
	count_skipped(item, &item->crawl->task->skipped.unreadable, error);
	item_free(item);
}

/* Ends the walk of a link that cannot be followed. The link itself is done. */
static void
skip_link(struct crawl_item *item, enum symlink_walk_step cause)
{
	struct task_skipped *skipped = &item->crawl->task->skipped;
	const char *error = "the symbolic link leads to nothing";

	if (cause == SYMLINK_WALK_OUTSIDE)
		error = "a symbolic link leads out of the export";
	else if (cause == SYMLINK_WALK_LOOP)
		error = "too many symbolic links";
	if (item->crawl->pass != CRAWL_LOCATE) {
		count_skipped(item,
			      cause == SYMLINK_WALK_OUTSIDE ? &skipped->outside_links
							    : &skipped->broken_links,
			      error);
		item_finish(item);
	} else if (cause == SYMLINK_WALK_NOT_DIR) {
		item->target->state = TARGET_GONE;
		item_free(item);
	} else {
		item->target->symlink_error =
			cause == SYMLINK_WALK_OUTSIDE ? SYMLINK_LEAVES_EXPORT : SYMLINK_LOOPS;
		item_fail(item, error);
	}
}

static void
handle_failure(struct crawl_item *item, nfsstat3 status)
{
	if (status == NFS3ERR_JUKEBOX)
		item_delay(item);
	else if (status == NFS3ERR_NOTSUPP && item->proc == NFS3_READDIRPLUS)
		item_push(item, NFS3_READDIR);
	else if (item->walk != NULL && (status == NFS3ERR_NOENT || status == NFS3ERR_STALE ||
					status == NFS3ERR_NAMETOOLONG))
		skip_link(item, SYMLINK_WALK_NOT_DIR);
	else if (status == NFS3ERR_NOENT || status == NFS3ERR_STALE)
		item_free(item); /* it has been removed meanwhile */
	else if (item->proc == PROC_GETACL)
		item_push(item, NFS3_ACCESS); /* a job can run without a cached ACL */
	else if (status == NFS3ERR_ACCES || status == NFS3ERR_PERM)
		item_fail(item, "permission denied");
	else
		item_fail(item, nfsstat3_to_str(status));
}

static struct cached_file_info
cached_part(const struct crawl_item *item)
{
	nfs_fh3 file = handle_view(&item->handle);
	struct cached_file_info cached =
		blocks_file_info(item->crawl->task->env->blocks, target_export(item->target), &file,
				 &item->attributes);

	cached.bytes = MIN(cached.bytes, item->attributes.size);
	return cached;
}

/* Adds a regular file to the task's totals, and finishes the item. */
static void
measure_file(struct crawl_item *item)
{
	struct task *task = item->crawl->task;
	struct cached_file_info cached = cached_part(item);
	uint64_t size = item->attributes.size, pinned = cached.pinned ? cached.bytes : 0;

	if (item->in_scope) {
		usage_add(&item->target->size, (struct cache_usage){ 1, size });
		item->target->cached += cached.bytes;
	}
	if (item->in_task) {
		usage_add(&task->size, (struct cache_usage){ 1, size });
		task->cached += cached.bytes;
	}
	if (item->in_task && size > pinned)
		usage_add(&task->demand->unpinned[cached.account],
			  (struct cache_usage){ pinned == 0, size - pinned });
	if (item->in_task && size > cached.bytes)
		usage_add(&task->demand->missing[cached.account],
			  (struct cache_usage){ cached.bytes == 0, size - cached.bytes });
	item_finish(item);
}

/* Takes a file out of `ready`, once its last cache load has been started or one has failed. */
static void
stop_sending(struct crawl_item *item)
{
	if (item->load.offset < item->attributes.size)
		TAILQ_REMOVE(&item->crawl->ready, item, entry);
	item->load.offset = item->attributes.size;
}

/* Loads the file again from its start, because the data so far may be of an older version. */
static void
retry_load(struct crawl_item *item)
{
	struct task *task = item->crawl->task;

	task->progress.bytes -= item->load.loaded;
	if (item->load.retries == MAX_RETRIES &&
	    item->load.failure.status == LOAD_TIER_UNREACHABLE) {
		item->crawl->halted = true;
		item_fail(item, "the shared tier does not accept its data; see nfsplus-status");
		return;
	}
	if (item->load.retries == MAX_RETRIES) {
		task->skipped.changing += item->in_task;
		item_free(item);
		return;
	}
	item->load = (struct crawl_load){ .retries = item->load.retries + 1,
					  .charged = item->load.charged };
	item->proc = NFS3_GETATTR;
	item_delay(item);
}

static void
handle_load_result(struct crawl_item *item, uint32_t count, struct load_result result)
{
	struct crawl *crawl = item->crawl;
	struct crawl_load *load = &item->load;

	if (result.status == LOAD_STOPPED) {
		crawl->halted = true;
	} else if (result.status == LOAD_CACHED) {
		load->loaded += item->in_task ? count : 0;
		crawl->task->progress.bytes += item->in_task ? count : 0;
	} else if (result.status == LOAD_NOT_CACHED) {
		if (crawl->task->share_mode != SHARE_MODE_CHECK)
			crawl->halted = crawl->task->skipped.no_room = true;
	} else if (load->failure.status == LOAD_CACHED) {
		load->failure = result;
	}
	if (crawl->halted || load->failure.status != LOAD_CACHED)
		stop_sending(item);
	if (--load->pending > 0 || load->offset < item->attributes.size)
		return;
	if (crawl->halted)
		item_free(item);
	else if (load->failure.status == LOAD_CACHED)
		item_finish(item);
	else if (load->failure.status != LOAD_FAILED || load->failure.error == NFS3ERR_JUKEBOX)
		retry_load(item);
	else
		handle_failure(item, load->failure.error);
}

static enum listing_state
cached_listing_state(const struct crawl_item *item)
{
	struct meta_export *cache = target_cache(item->target);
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

/* Files are prefetched in the listing's order, as a reader that does not shuffle reads them. */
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

/* The trees themselves are dropped as a whole, later. A directory is dropped after its listing. */
static void
drop_if_linked(const struct crawl_item *item)
{
	const struct task *task = item->crawl->task;
	nfs_fh3 handle = handle_view(&item->handle);

	if (!item->linked)
		return;
	if (item->attributes.type == NF3REG)
		blocks_drop_file(task->env->blocks, target_export(item->target), &handle,
				 task->spared);
	metacache_drop(target_cache(item->target), &handle, meta_now());
}

/* Chooses the first call for an item whose handle is known. */
static void
visit_item(struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;
	ftype3 type = item->attributes.type;
	bool measured = crawl->pass == CRAWL_MEASURE && type == NF3REG;

	if (type == NF3REG && item->attributes.nlink > 1 && !item->in_visited) {
		item->in_visited = true;
		if (!item_keep_if_new(item, first_visit_of_hard_link))
			return;
	}
	if (type == TYPE_UNKNOWN) {
		item_push(item, NFS3_GETATTR);
	} else if (crawl->pass == CRAWL_PREFETCH) {
		visit_for_prefetch(item);
	} else if (type == NF3DIR && cached_listing_state(item) == LISTING_UNCACHED) {
		crawl->task->skipped.uncached += crawl_reports(crawl->pass) && item->in_task;
		item_free(item);
	} else if (crawl_loads(crawl->pass) && type != NF3LNK &&
		   crawl->task->share_mode == SHARE_MODE_NONE) {
		item_push(item, PROC_GETACL); /* for `ls -l`; ACCESS comes next */
	} else if (crawl_loads(crawl->pass) ||
		   (measured && !looks_readable(&item->attributes, &crawl->task->caller))) {
		item_push(item, NFS3_ACCESS);
	} else if (measured) {
		measure_file(item);
	} else if (type == NF3DIR) {
		item_push(item, NFS3_READDIRPLUS);
	} else if (type == NF3LNK) {
		item_push(item, NFS3_READLINK);
	} else {
		if (crawl->pass == CRAWL_DROP)
			drop_if_linked(item);
		item_finish(item);
	}
}

static void
extend_reach(struct task_target *target, const char *path)
{
	if (target->reach == NULL)
		target->reach = must(strdup(path));
	else
		shorten_to_common_dir(target->reach, path);
}

static bool
is_cached_at(const struct task_target *target, const char *path)
{
	char full[2 * PATH_MAX];

	return config_caching_at(target->task->env->active->config, target->export,
				 target_conf_path(target, path, full))
		.cache;
}

/* Finishes a link whose walk is done, and goes on with what it leads to. */
static void
visit_linked(struct crawl_item *link)
{
	struct crawl *crawl = link->crawl;
	const struct symlink_walk *walk = link->walk;
	struct crawl_item *item = item_new_root(crawl, link->target, link->path, walk->path);
	bool cached = is_cached_at(link->target, walk->path);

	item->handle = walk->handle;
	if (walk->type != NF3DIR)
		item->attributes = link->attributes;
	item->attributes.type = walk->type;
	item->in_scope = link->in_scope;
	item->in_task = link->in_task;
	item->linked = true;
	extend_reach(link->target, walk->path);
	item_finish(link);
	if (!item_keep_if_new(item, first_visit_of_root))
		return;
	if (!cached) {
		crawl->task->skipped.uncached += crawl_reports(crawl->pass) && item->in_task;
		item_free(item);
	} else if (item->attributes.type == NF3DIR && visited_is_full(crawl->visited)) {
		/* A directory that is not remembered could be part of a cycle. */
		item_fail(item, "the tree has too many links; warm its parts one by one");
	} else {
		visit_item(item);
	}
}

static void
set_located(struct crawl_item *item)
{
	struct task_target *target = item->target;

	target->state = TARGET_FOUND;
	target->real_path = must(strdup(item->walk->path));
	target->handle = item->walk->handle;
	target->type = item->walk->type;
	target->has_foreign_link = symlink_walk_has_foreign_link(item->walk);
	item_free(item);
}

static void
continue_walk(struct crawl_item *item, enum symlink_walk_step step)
{
	switch (step) {
	case SYMLINK_WALK_LOOKUP:
		item->handle = item->walk->handle;
		item_push(item, NFS3_LOOKUP);
		break;
	case SYMLINK_WALK_READLINK:
		item_push(item, NFS3_READLINK);
		break;
	case SYMLINK_WALK_UNMOUNTED:
		item_push(item, ASK_MOUNTD);
		break;
	case SYMLINK_WALK_DONE:
		if (item->crawl->pass == CRAWL_LOCATE)
			set_located(item);
		else
			visit_linked(item);
		break;
	case SYMLINK_WALK_TOO_LONG:
		item_fail(item, TOO_DEEP);
		break;
	default:
		skip_link(item, step);
	}
}

static void
begin_walk(struct crawl_item *item, const char *path)
{
	struct crawl *crawl = item->crawl;

	if (crawl->known_dirs == NULL)
		crawl->known_dirs = NEW(struct symlink_walk_dirs);
	item->walk = symlink_walk_new(item->target, crawl->known_dirs, path);
}

static void
handle_readlink_reply(struct crawl_item *item, const char *link_text)
{
	if (item->walk == NULL)
		begin_walk(item, item->real_path + 1);
	continue_walk(item, symlink_walk_follow(item->walk, link_text));
}

/* Goes on with an item that has just got its attributes. */
static void
handle_attributes(struct crawl_item *item)
{
	if (item->attributes.type == TYPE_UNKNOWN)
		item_fail(item, "the NAS gives it no type");
	else if (item->walk != NULL)
		continue_walk(item,
			      symlink_walk_found(item->walk, &item->handle, &item->attributes));
	else
		visit_item(item);
}

/*
 * A job that follows the link will ask for access to each directory on the way, so load that too.
 */
static void
load_walked_dir(const struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;
	nfs_fh3 dir = handle_view(&item->handle);

	if (crawl_loads(crawl->pass) && visited_add(crawl->visited, handle_hash(&dir)))
		crawl_add_ancestor(crawl, item->target, &item->handle);
}

static void
handle_lookup_reply(struct crawl_item *item, struct reply *reply)
{
	LOOKUP3resok *found = &reply->results.lookup.LOOKUP3res_u.resok;
	const fattr3 *attributes = reply_optional_attributes(&found->obj_attributes);

	if (item->walk != NULL)
		load_walked_dir(item);
	handle_set(&item->handle, &found->object);
	if (attributes == NULL) {
		item_push(item, NFS3_GETATTR);
		return;
	}
	item->attributes = *attributes;
	handle_attributes(item);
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
	char path[PATH_MAX], real_path[PATH_MAX];
	int size = snprintf(path, sizeof(path), "%s/%.*s", dir->path, (int)entry->name_size,
			    entry->name);
	int real_size = snprintf(real_path, sizeof(real_path), "%s/%.*s", dir->real_path,
				 (int)entry->name_size, entry->name);
	struct crawl_item *item = item_new(dir->crawl, dir->target, path, real_path);

	item->in_scope = dir->in_scope;
	item->in_task = dir->in_task;
	item->linked = dir->linked;
	if (!item_keep_if_new(item, first_visit_of_child))
		return;
	if (MAX(size, real_size) >= PATH_MAX || item->crawl->bytes > CRAWL_HARD_LIMIT) {
		item_fail(item, TOO_DEEP);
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
	if (crawl->pass == CRAWL_DROP)
		drop_if_linked(item);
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
	enum crawl_pass pass = item->crawl->pass;
	ftype3 type = item->attributes.type;

	if (item->is_ancestor) {
		item_finish(item);
		return;
	}
	/* The NAS might list a directory that ACCESS denies, but the kernel would not ask. */
	if ((type == NF3DIR || type == NF3REG) && (granted & ACCESS3_READ) == 0)
		item_fail(item, "permission denied");
	else if (type == NF3DIR)
		item_push(item, NFS3_READDIRPLUS);
	else if (type == NF3LNK)
		item_push(item, NFS3_READLINK);
	else if (type == NF3REG && pass == CRAWL_MEASURE)
		measure_file(item);
	else if (type == NF3REG && pass != CRAWL_METADATA && item->attributes.size > 0)
		item_push(item, NFS3_READ);
	else
		item_finish(item);
}

static void
handle_success(struct crawl_item *item, struct request *request)
{
	struct reply *reply = &request->reply;

	switch (item->proc) {
	case NFS3_LOOKUP:
		handle_lookup_reply(item, reply);
		break;
	case NFS3_GETATTR:
		item->attributes = *reply_attributes(reply, request->call.proc);
		handle_attributes(item);
		break;
	case NFS3_READLINK:
		handle_readlink_reply(item, reply->results.readlink.READLINK3res_u.resok.data);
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

static void
prepare_args(struct crawl_item *item, union proc_args *args)
{
	args->handle = handle_view(&item->handle);
	switch (item->proc) {
	case NFS3_LOOKUP:
		args->name.name =
			item->walk != NULL ? item->walk->name : strrchr(item->path, '/') + 1;
		break;
	case NFS3_ACCESS:
		args->access.access = item->attributes.type == NF3DIR ? DIR_ACCESS : FILE_ACCESS;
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

static void
wake_soon(struct crawl *crawl)
{
	if (!evtimer_pending(crawl->wake, NULL))
		evtimer_add(crawl->wake, &(struct timeval){ 0 });
}

/* Counts a call or a cache load as in flight, and returns the stages to give it to. */
static struct stage *
begin_call(const struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;

	crawl->calls++;
	crawl->readdirs += proc_is_readdir(&procs[item->proc]);
	crawl->front->background_calls++;
	front_wake(crawl->front);
	return crawl->front->exports[item->target->export].stages;
}

static void
end_call(const struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;

	crawl->calls--;
	crawl->readdirs -= proc_is_readdir(&procs[item->proc]);
	crawl->front->background_calls--;
	wake_soon(crawl);
}

static void
on_loaded(void *item, const struct load_args *args, struct load_result result)
{
	end_call(item);
	handle_load_result(item, args->count, result);
}

static void
load_next_block(struct crawl_item *item)
{
	struct task *task = item->crawl->task;
	uint64_t left = item->attributes.size - item->load.offset;
	struct load_args args = {
		.caller = &task->caller,
		.file = handle_view(&item->handle),
		.offset = item->load.offset,
		.count = (uint32_t)MIN(left, BLOCK_SIZE),
		.purpose = item->crawl->pass == CRAWL_PREFETCH ? PURPOSE_PREFETCH : PURPOSE_WARM,
		.share_mode = task->share_mode,
		.dataset_mask = item->target->datasets,
		.cancelled = &task->cancelled,
	};

	item->load.pending++;
	if (left > BLOCK_SIZE)
		item->load.offset += BLOCK_SIZE;
	else
		stop_sending(item);
	cache_load_start(begin_call(item), &args, on_loaded, item);
}

static void
on_reply(struct request *request, void *context)
{
	struct crawl_item *item = context;

	end_call(item);
	if (request->outcome != OUTCOME_REPLIED)
		item_fail(item, "nfsplusd is stopping");
	else if (request_succeeded(request))
		handle_success(item, request);
	else
		handle_failure(item, reply_status(&request->reply));
	request_free(request);
}

static void
send_call(struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;
	struct request *request = request_new(item->proc, &crawl->task->caller);

	TAILQ_REMOVE(&crawl->ready, item, entry);
	prepare_args(item, &request->call.args);
	request->bypass_cache = crawl->pass == CRAWL_LOCATE;
	/* The shared tier is to have the metadata too, even if this host has cached it. */
	if (crawl_loads(crawl->pass) && (crawl->task->share_mode == SHARE_MODE_FIRST_PASS ||
					 crawl->task->share_mode == SHARE_MODE_LAST_PASS)) {
		request->bypass_cache = true;
		request->import = IMPORT_ALLOWED;
	}
	request_submit(request, begin_call(item), on_reply, item);
}

static void
on_export_mounted(void *context, const struct path_walk_result *result)
{
	struct crawl_item *item = context;

	end_call(item);
	if (result == NULL)
		item_fail(item, "its export has no link up; see nfsplus-status");
	else if (result->status == MNT3_OK || result->status == MNT3ERR_NOENT)
		continue_walk(item, symlink_walk_start(item->walk));
	else
		item_fail(item, result->errmsg);
}

static bool
is_wanted(void *context)
{
	const struct crawl_item *item = context;

	return !item->crawl->task->cancelled;
}

/* Below a prefix, a link may lead into an export of the NAS that nobody has mounted yet. */
static void
mount_linked_export(struct crawl_item *item)
{
	struct crawl *crawl = item->crawl;
	struct mount_resolve_options options = { .nested_only = true, .is_wanted = is_wanted };

	TAILQ_REMOVE(&crawl->ready, item, entry);
	begin_call(item);
	mount_resolve_start(crawl->front, &crawl->front->exports[item->target->export],
			    item->walk->path, &crawl->task->caller, options, on_export_mounted,
			    item);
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
	uint64_t missing = item->attributes.size - cached_part(item).bytes;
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
		if (item->proc == NFS3_READ)
			load_next_block(item);
		else if (item->proc == ASK_MOUNTD)
			mount_linked_export(item);
		else if (crawl->pass != CRAWL_PREFETCH || item->proc != NFS3_ACCESS ||
			 item->load.charged)
			send_call(item);
		else if (!charge_prefetch(crawl, item, now))
			break;
	}
}

void
crawl_add_tree(struct crawl *crawl, struct task_target *target)
{
	struct crawl_item *item = item_new_root(
		crawl, target, "", crawl->pass != CRAWL_PREFETCH ? target->real_path : "");
	struct crawl_queue earlier = TAILQ_HEAD_INITIALIZER(earlier);

	if (!item_keep_if_new(item, first_visit_of_root))
		return;
	item->handle = target->handle;
	/* Leaving the type unknown causes a GETATTR, for the passes that need a file's size. */
	if (target->type != NF3REG || crawl->pass == CRAWL_COUNT || crawl->pass == CRAWL_METADATA)
		item->attributes.type = target->type;
	/* The target goes behind all that is ready. */
	TAILQ_CONCAT(&earlier, &crawl->ready, entry);
	visit_item(item);
	TAILQ_CONCAT(&earlier, &crawl->ready, entry);
	TAILQ_CONCAT(&crawl->ready, &earlier, entry);
}

void
crawl_locate(struct crawl *crawl, struct task_target *target)
{
	struct crawl_item *item = item_new(crawl, target, "", "");

	begin_walk(item, target->path);
	continue_walk(item, symlink_walk_start(item->walk));
}

void
crawl_add_ancestor(struct crawl *crawl, struct task_target *target, const struct handle *dir)
{
	struct crawl_item *item;

	if (crawl->bytes >= CRAWL_SOFT_LIMIT)
		return;
	item = item_new(crawl, target, "", "");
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
	crawl->visited = task->visited != NULL ? task->visited : &crawl->own_visited;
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
	visited_clear(&crawl->own_visited);
	free(crawl->known_dirs);
	free(crawl);
}
