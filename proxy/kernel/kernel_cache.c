#include "proxy/kernel/kernel_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proxy/core/meta_clock.h"
#include "proxy/kernel/kernel_helper.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/lib/nfs_volumes.h"
#include "proxy/lib/workqueue.h"

/* For all exports together. An entry takes about 220 bytes. */
#define MAX_FILES 131072

/* With more changed trees waiting, the whole export counts as changed. */
#define MAX_TREES 16

/* A round takes the changes that are queued at its start, so a file costs one call in each. */
#define ROUND_INTERVAL (250 * MILLISECOND)

/* The kernel's timeout begins when it has read a reply, which is later than we send it. */
#define TIMEOUT_MARGIN SECOND

/* After its FSINFO call, a new mount has this long to show in the mount table. */
#define MOUNT_TIME (3 * SECOND)

/*
 * The helper is kept off a mount's root for this long after a reply about it. Before Linux 5.14 it
 * cannot wait for the mount, and nothing else keeps them apart. Roots may share a slot of the
 * table.
 */
#define NEW_ROOT_TIME SECOND
#define NEW_ROOT_SLOTS 1024

/* No batch is sent for this long after a UMNT call, or after a helper has failed. */
#define PAUSE_TIME SECOND

/* A pause is looked for this often during a batch. The helper then has time to die. */
#define PAUSE_POLL_INTERVAL (20 * MILLISECOND)
#define LEAVE_TIME (300 * MILLISECOND)

struct helper_process {
	pid_t pid; /* 0 once it has been reaped */
	int fd;
	struct event *readable; /* NULL once its socket is closed */
	bool killed;
	bool waiting; /* for mounts in progress, according to its last message */

	/* The workqueue's thread sets these. */
	pid_t new_pid;
	int start_error;
};

/* This is about the directories that are being mounted; see kernel_cache_delays(). */
struct new_root {
	_Atomic int64_t getattr_until; /* a GETATTR that arrives before then may be the mount's */
	_Atomic int64_t avoided_until;
};

struct kernel_cache {
	struct kernel_caches *caches;
	struct export *export;
	struct meta_export *meta_export;
	struct kernel_files *files;
	struct event *timer;

	/* The changed trees, which are compared with the entries of one shard at a time. */
	struct path_digest trees[MAX_TREES];
	size_t tree_count;
	unsigned next_shard, shards_left;

	int64_t round_at;    /* when the current round began */
	int64_t done_until;  /* all changes that were reported by then have been dealt with */
	int64_t put_back_at; /* when a file last went back into its queue */

	struct helper_process helper;
	bool starting;
	struct kernel_file batch[KERNEL_BATCH_MAX];
	size_t batch_count, batch_limit;
	_Atomic uint64_t batch_keys[KERNEL_BATCH_MAX]; /* handle_hash() of each file; or 0 */

	/* As below, we set a key before we read these, and a worker does the reverse. */
	struct new_root new_roots[NEW_ROOT_SLOTS];

	/* Each side sets its own before it reads the other's, so one of them sees both. */
	atomic_bool busy;             /* the helper may be using a mount */
	_Atomic int64_t paused_until; /* the workers set it too */
};

struct kernel_caches {
	struct event_base *base;
	struct workqueue *workqueue;
	struct kernel_listener listener;
	struct kernel_files_limits limits;
	struct kernel_cache *exports[CONFIG_MAX_EXPORTS];
	size_t export_count;
	bool permitted, stopped;

	int table_fd;
	bool table_changed, reading;
	struct kernel_mounts mounts; /* the workqueue's thread has these two while `reading` */
	bool read_failed;

	atomic_bool mounted;
	_Atomic int64_t mounting_at; /* when a client last sent FSINFO */
	int64_t started_at;
	bool inherited; /* there were mounts at `started_at` */

	uint64_t revalidated, failed, timeouts;
};

static void advance(struct kernel_cache *cache);

static void
advance_after(struct kernel_cache *cache, int64_t delay)
{
	struct timeval timeout = clock_timeval(delay);

	evtimer_add(cache->timer, &timeout);
}

static void
on_timer(evutil_socket_t fd, short what, void *cache)
{
	(void)fd, (void)what;
	advance(cache);
}

static void
read_mounts(void *argument)
{
	struct kernel_caches *caches = argument;

	caches->read_failed = !kernel_mounts_read(&caches->mounts, caches->listener,
						  MOUNT_TABLE_PATH, NFS_VOLUMES_PATH);
}

static void
on_mounts_read(void *argument)
{
	struct kernel_caches *caches = argument;
	bool mounted = caches->mounts.count > 0;

	caches->reading = false;
	caches->table_changed |= caches->read_failed;
	if (caches->read_failed)
		return;
	if (mounted && !caches->mounted && !caches->permitted)
		log_ratelimited("without CAP_DAC_READ_SEARCH, programs see an invalidation or a "
				"refresh only after the kernel's own timeouts");
	caches->mounted = mounted;
	caches->limits.timeout = caches->mounts.timeout + TIMEOUT_MARGIN;
}

/* Returns whether `mounted` and the timeout are up to date. If not, they soon will be. */
static bool
update_mounts(struct kernel_caches *caches)
{
	if (caches->reading || caches->stopped)
		return false;
	if (!kernel_mounts_changed(caches->table_fd) && !caches->table_changed)
		return true;
	caches->table_changed = false;
	caches->reading = true;
	workqueue_add(caches->workqueue, read_mounts, on_mounts_read, caches);
	return false;
}

/* Without a mount that we can see, nothing could be revalidated, so nothing is recorded. */
static bool
may_be_mounted(const struct kernel_caches *caches, int64_t now)
{
	return caches->mounted || now - caches->mounting_at < MOUNT_TIME;
}

static void
finish_file(struct kernel_cache *cache, size_t index, bool again, int64_t now)
{
	cache->batch_keys[index] = 0;
	kernel_files_finish(cache->files, &cache->batch[index], again, now);
	if (again)
		cache->put_back_at = now;
}

static void
end_batch(struct kernel_cache *cache, bool again)
{
	int64_t now = clock_now();

	for (size_t i = 0; i < cache->batch_count; i++)
		finish_file(cache, i, again, now);
	cache->batch_count = 0;
	cache->busy = false;
}

static void
count_results(struct kernel_cache *cache, const struct kernel_batch_result *result)
{
	for (size_t i = 0; i < cache->batch_count; i++) {
		if (result->errors[i] == 0) {
			cache->caches->revalidated++;
			continue;
		}
		cache->caches->failed++;
		log_ratelimited("%s: cannot make the kernel revalidate a file, so its own timeouts "
				"apply: %s",
				ESCAPED(cache->export->config->name),
				ERROR_TEXT(result->errors[i]));
	}
}

static void
kill_helper(struct helper_process *helper)
{
	if (helper->pid != 0 && !helper->killed)
		kill(helper->pid, SIGKILL);
	helper->killed = true;
}

static void
close_helper(struct helper_process *helper)
{
	kill_helper(helper);
	if (helper->readable == NULL)
		return;
	event_free(helper->readable);
	helper->readable = NULL;
	helper->waiting = false;
	close(helper->fd);
}

/* Returns true if the helper is gone. One that is stuck in the kernel is not replaced. */
static bool
reap_helper(struct helper_process *helper)
{
	if (helper->pid != 0 && helper->readable == NULL &&
	    waitpid(helper->pid, NULL, WNOHANG) != 0)
		helper->pid = 0;
	return helper->pid == 0;
}

/* The next batches are small, so that a file that hangs does not keep others with it. */
static void
on_helper_lost(struct kernel_cache *cache)
{
	if (!cache->helper.killed && cache->batch_count > 0) {
		cache->caches->timeouts++;
		cache->batch_limit = 1;
		cache->paused_until = clock_now() + PAUSE_TIME;
	}
	close_helper(&cache->helper);
	end_batch(cache, true);
}

/*
 * A helper that waits for a mount cannot die, and that mount may be waiting for the batch to end.
 * If its last word after the signal is that it waits, it will open nothing more.
 */
static void
interrupt_batch(struct kernel_cache *cache)
{
	struct helper_process *helper = &cache->helper;
	bool message;

	kill_helper(helper);
	if (helper->waiting && recv(helper->fd, &message, sizeof(message), MSG_PEEK) <= 0)
		on_helper_lost(cache);
}

static void
on_helper_readable(evutil_socket_t fd, short what, void *argument)
{
	struct kernel_cache *cache = argument;
	struct kernel_batch_result result;
	ssize_t size = recv(fd, &result, sizeof(result), 0);

	(void)what;
	if (size < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (size == (ssize_t)sizeof(cache->helper.waiting)) {
		memcpy(&cache->helper.waiting, &result, sizeof(cache->helper.waiting));
		return;
	}
	if (size == (ssize_t)sizeof(result)) {
		count_results(cache, &result);
		end_batch(cache, false);
		cache->batch_limit = MIN(2 * cache->batch_limit, KERNEL_BATCH_MAX);
	} else {
		on_helper_lost(cache);
	}
	advance(cache);
}

static void
start_helper(void *argument)
{
	struct helper_process *helper = &((struct kernel_cache *)argument)->helper;

	helper->start_error = kernel_helper_start(&helper->new_pid, &helper->fd);
}

static void
on_helper_started(void *argument)
{
	struct kernel_cache *cache = argument;
	struct helper_process *helper = &cache->helper;

	cache->starting = false;
	if (helper->start_error != 0) {
		log_ratelimited(
			"cannot start the process that makes the kernel revalidate files: %s",
			ERROR_TEXT(helper->start_error));
		cache->paused_until = clock_now() + PAUSE_TIME;
		return;
	}
	helper->pid = helper->new_pid;
	helper->killed = false;
	helper->readable = must(event_new(cache->caches->base, helper->fd, EV_READ | EV_PERSIST,
					  on_helper_readable, cache));
	event_add(helper->readable, NULL);
	if (cache->caches->stopped)
		close_helper(helper);
	advance(cache);
}

/* Returns true if the helper can take a batch. Otherwise it starts one, if it can. */
static bool
ensure_helper(struct kernel_cache *cache)
{
	if (cache->helper.readable != NULL)
		return !cache->helper.killed;
	if (!cache->starting && reap_helper(&cache->helper)) {
		cache->starting = true;
		workqueue_add(cache->caches->workqueue, start_helper, on_helper_started, cache);
	}
	return false;
}

static void
send_batch(struct kernel_cache *cache)
{
	struct kernel_batch batch = { .listener = cache->caches->listener,
				      .count = cache->batch_count };

	for (size_t i = 0; i < batch.count; i++) {
		struct kernel_file *file = &batch.files[i];
		nfs_fh3 nas = handle_view(&cache->batch[i].handle);

		*file = cache->batch[i];
		file->fsid = export_client_fsid(cache->export, file->fsid);
		/* The kernel was not given a handle that has no form, and finds none for this. */
		if (!handle_wrap(export_tag(cache->export), &nas, &file->handle))
			file->handle.size = 0;
	}
	cache->busy = true;
	if (clock_now() < cache->paused_until)
		end_batch(cache, true);
	else if (send(cache->helper.fd, &batch, sizeof(batch), MSG_NOSIGNAL) < 0)
		on_helper_lost(cache);
	else
		advance_after(cache, PAUSE_POLL_INTERVAL);
}

/* Shows the batch's keys to the workers, and puts back any directory that is being mounted. */
static void
publish_batch(struct kernel_cache *cache, size_t count, int64_t now)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		nfs_fh3 handle = handle_view(&cache->batch[i].handle);
		uint64_t key = handle_hash(&handle);

		cache->batch[kept] = cache->batch[i];
		cache->batch_keys[kept] = key;
		if (cache->batch[kept].type == NF3DIR &&
		    now < cache->new_roots[key % NEW_ROOT_SLOTS].avoided_until)
			finish_file(cache, kept, true, now);
		else
			kept++;
	}
	cache->batch_count = kept;
}

/* Files that are named as changed go before those of trees, which may be many. */
static void
take_batch(struct kernel_cache *cache, int64_t now)
{
	size_t count = kernel_files_take(cache->files, KERNEL_QUEUE_CHANGED, cache->round_at,
					 cache->batch, cache->batch_limit);

	if (count == 0 && now - cache->round_at >= ROUND_INTERVAL) {
		cache->round_at = now;
		count = kernel_files_take(cache->files, KERNEL_QUEUE_CHANGED, now, cache->batch,
					  cache->batch_limit);
	}
	count += kernel_files_take(cache->files, KERNEL_QUEUE_TREES, INT64_MAX,
				   cache->batch + count, cache->batch_limit - count);
	publish_batch(cache, count, now);
}

/* A file whose place the metadata cache does not know may be in any tree. */
static bool
is_in_changed_tree(void *context, const nfs_fh3 *handle)
{
	const struct kernel_cache *cache = context;
	struct path_digest digest = PATH_DIGEST_UNKNOWN;
	uint64_t dir_key;

	metacache_locate(cache->meta_export, handle, &digest, &dir_key);
	for (size_t i = 0; i < cache->tree_count; i++)
		if (path_digest_is_within(digest, cache->trees[i]))
			return true;
	return !path_digest_is_known(digest);
}

static void
scan_shard(struct kernel_cache *cache, int64_t now)
{
	kernel_files_queue_tree(cache->files, cache->next_shard, is_in_changed_tree, cache, now);
	cache->next_shard = (cache->next_shard + 1) % KERNEL_FILES_SHARDS;
	if (--cache->shards_left == 0)
		cache->tree_count = 0;
}

/* While no link is up, a revalidation could only wait. */
static bool
can_revalidate(const struct kernel_cache *cache)
{
	return !cache->caches->stopped && cache->export->links.up_since != 0;
}

/* Does the next piece of work. Whatever it cannot do now is tried again at the next tick. */
static void
advance(struct kernel_cache *cache)
{
	int64_t now = clock_now();
	bool paused = now < cache->paused_until;

	if (cache->shards_left > 0)
		scan_shard(cache, now);
	if (cache->batch_count > 0) {
		if (paused || cache->caches->stopped)
			interrupt_batch(cache);
		else
			advance_after(cache, PAUSE_POLL_INTERVAL);
	} else if (kernel_files_queued(cache->files) == 0) {
		if (cache->shards_left == 0)
			cache->done_until = now;
	} else if (!paused && cache->caches->mounted && can_revalidate(cache) &&
		   ensure_helper(cache)) {
		take_batch(cache, now);
		if (cache->batch_count > 0) {
			send_batch(cache);
		} else {
			if (cache->shards_left == 0 && cache->put_back_at < cache->round_at)
				cache->done_until = MAX(cache->done_until, cache->round_at);
			advance_after(cache, MAX(cache->round_at + ROUND_INTERVAL - now, 0));
		}
	}
	if (cache->shards_left > 0)
		advance_after(cache, 0);
}

/*
 * The kernel may trust files that have no entry, if entries had to make room, or if an earlier run
 * of the daemon has served them.
 */
static bool
may_lack_entries(const struct kernel_cache *cache, int64_t now)
{
	const struct kernel_caches *caches = cache->caches;

	return kernel_files_incomplete(cache->files, now) ||
	       (caches->inherited && now - caches->started_at <= caches->limits.timeout);
}

/* Returns false if the kernel does not trust the object. Any thread may call this. */
static bool
queue_object(struct kernel_cache *cache, const nfs_fh3 *object)
{
	struct call getattr = { .proc = &procs[NFS3_GETATTR], .args.handle = *object };
	int64_t now = clock_now();
	fattr3 attributes;
	bool cacheable;

	if (!may_be_mounted(cache->caches, now))
		return false;
	if (kernel_files_queue(cache->files, object, now))
		return true;
	if (!may_lack_entries(cache, now) ||
	    !metacache_peek(cache->meta_export, &getattr, &attributes, &cacheable, meta_now()))
		return false;
	/* The change is as recent as this supposed call, so the new entry is queued. */
	kernel_files_add(cache->files, object, &attributes, NULL, now, now);
	return true;
}

void
kernel_cache_invalidate_later(struct kernel_cache *cache, const nfs_fh3 *object)
{
	if (cache != NULL)
		queue_object(cache, object);
}

void
kernel_cache_invalidate(struct kernel_cache *cache, const nfs_fh3 *object)
{
	if (cache != NULL && queue_object(cache, object))
		advance_after(cache, 0);
}

static void
add_tree(struct kernel_cache *cache, struct path_digest top)
{
	const struct path_digest root = { { 0 } };

	for (size_t i = 0; i < cache->tree_count; i++)
		if (path_digest_is_within(top, cache->trees[i]))
			return;
	if (cache->tree_count == MAX_TREES || !path_digest_is_known(top)) {
		cache->tree_count = 0;
		top = root;
	}
	cache->trees[cache->tree_count++] = top;
}

void
kernel_cache_invalidate_tree(struct kernel_cache *cache, const nfs_fh3 *top)
{
	int64_t now = clock_now();

	if (cache == NULL || !may_be_mounted(cache->caches, now))
		return;
	if (top != NULL)
		kernel_cache_invalidate(cache, top);
	add_tree(cache, top != NULL ? metacache_dir_digest(cache->meta_export, top)
				    : path_digest_of_path(""));
	kernel_files_begin_tree(cache->files, now);
	cache->shards_left = KERNEL_FILES_SHARDS;
	advance_after(cache, 0);
}

bool
kernel_cache_is_behind(struct kernel_cache *cache, int64_t at)
{
	if (cache == NULL || !can_revalidate(cache))
		return false;
	if (!cache->caches->mounted && update_mounts(cache->caches))
		return false;
	advance(cache);
	return cache->done_until < at;
}

static bool
is_in_batch(const struct kernel_cache *cache, const nfs_fh3 *handle)
{
	uint64_t key = handle_hash(handle);

	for (size_t i = 0; i < KERNEL_BATCH_MAX; i++)
		if (cache->batch_keys[i] == key)
			return true;
	return false;
}

bool
kernel_cache_refuses(const struct kernel_cache *cache, const struct call *call)
{
	return cache != NULL && call->proc->id == NFS3_LOOKUP &&
	       strcmp(call->args.name.name, "..") == 0 && is_in_batch(cache, &call->args.handle);
}

/* A mount's last call is FSINFO, or a GETATTR if the reply to that had no attributes. */
bool
kernel_cache_delays(struct kernel_cache *cache, struct request *request, int64_t called_at,
		    int64_t now)
{
	const struct call *call = &request->call;
	const fattr3 *attributes;
	struct new_root *root;

	if (cache == NULL || (call->proc->id != NFS3_FSINFO && call->proc->id != NFS3_GETATTR) ||
	    !request_succeeded(request))
		return false;
	attributes = reply_attributes(&request->reply, call->proc);
	if (attributes != NULL && attributes->type != NF3DIR)
		return false;
	root = &cache->new_roots[handle_hash(&call->args.handle) % NEW_ROOT_SLOTS];
	if (call->proc->id == NFS3_GETATTR && called_at >= root->getattr_until)
		return false;
	if (attributes == NULL)
		root->getattr_until = now + NEW_ROOT_TIME;
	root->avoided_until = now + NEW_ROOT_TIME;
	if (!is_in_batch(cache, &call->args.handle))
		return false;
	/* The helper must be killed, as this could be a GETATTR of its own. */
	kernel_cache_pause(cache);
	return true;
}

bool
kernel_cache_change_caller(struct kernel_cache *cache, struct request *request)
{
	struct call *call = &request->call;

	return cache != NULL && call->proc->id == NFS3_GETATTR &&
	       reply_status(&request->reply) == NFS3ERR_STALE && !call->caller.anonymous &&
	       call->caller.uid == 0 && is_in_batch(cache, &call->args.handle) &&
	       kernel_files_find_user(cache->files, &call->args.handle, &call->caller);
}

static void
record_listing(struct kernel_cache *cache, struct request *request, int64_t called_at, int64_t now)
{
	struct listing_cursor cursor;
	struct listing_entry entry;

	listing_open(&cursor, &request->reply.results.listing, true);
	while (listing_next(&cursor, &entry))
		if (entry.handle.handle_follows && entry.attributes.attributes_follow &&
		    !listing_entry_is(&entry, ".."))
			kernel_files_add(cache->files, &entry.handle.post_op_fh3_u.handle,
					 reply_optional_attributes(&entry.attributes),
					 &request->call.caller, called_at, now);
}

static void
record_objects(struct kernel_cache *cache, struct request *request, int64_t called_at, int64_t now)
{
	struct call *call = &request->call;
	struct reply_parts parts = reply_parts(&request->reply, call->proc);
	const struct {
		const nfs_fh3 *handle;
		const fattr3 *attributes;
	} objects[] = {
		{ &call->args.handle, reply_attributes(&request->reply, call->proc) },
		{ call_second_handle(call), reply_optional_attributes(parts.after[1]) },
		{ parts.child, reply_optional_attributes(parts.child_attributes) },
	};

	for (size_t i = 0; i < sizeof(objects) / sizeof(objects[0]); i++)
		if (objects[i].handle != NULL && objects[i].attributes != NULL)
			kernel_files_add(cache->files, objects[i].handle, objects[i].attributes,
					 &call->caller, called_at, now);
}

void
kernel_cache_record(struct kernel_cache *cache, struct request *request, int64_t called_at,
		    int64_t now)
{
	unsigned proc = request->call.proc->id;

	if (cache == NULL)
		return;
	if (proc == NFS3_FSINFO)
		cache->caches->mounting_at = now;
	if (!may_be_mounted(cache->caches, now))
		return;
	record_objects(cache, request, called_at, now);
	if (proc == NFS3_READDIRPLUS && request_succeeded(request))
		record_listing(cache, request, called_at, now);
}

int64_t
kernel_cache_pause(struct kernel_cache *cache)
{
	if (cache == NULL)
		return 0;
	cache->paused_until = clock_now() + PAUSE_TIME;
	return cache->busy ? LEAVE_TIME : 0;
}

struct kernel_caches *
kernel_caches_new(struct event_base *base, const struct config *config)
{
	struct kernel_caches *caches = NEW(struct kernel_caches);

	caches->base = base;
	caches->workqueue = workqueue_new(base, "kernel");
	caches->listener = (struct kernel_listener){ config->port, config->rpcbind };
	caches->limits.max_count = MAX_FILES;
	caches->limits.timeout = TIMEOUT_MARGIN;
	caches->permitted = kernel_helper_is_permitted();
	caches->table_fd = open(MOUNT_TABLE_PATH, O_RDONLY | O_CLOEXEC);
	caches->started_at = clock_now();
	caches->mounting_at = caches->started_at - MOUNT_TIME;

	/* The mounts of an earlier run must be known before the first call. */
	read_mounts(caches);
	caches->inherited = caches->mounts.count > 0;
	on_mounts_read(caches);
	return caches;
}

void
kernel_caches_add_export(struct kernel_caches *caches, struct export *export,
			 struct meta_export *meta_export)
{
	struct kernel_cache *cache;

	if (meta_export == NULL || !caches->permitted)
		return;
	cache = export->kernel = caches->exports[caches->export_count++] = NEW(struct kernel_cache);
	cache->caches = caches;
	cache->export = export;
	cache->meta_export = meta_export;
	cache->files = kernel_files_new(&caches->limits);
	cache->timer = must(evtimer_new(caches->base, on_timer, cache));
	cache->batch_limit = KERNEL_BATCH_MAX;
}

void
kernel_caches_tick(struct kernel_caches *caches, int64_t now)
{
	/* A mount that we have yet to see may have a longer timeout. */
	bool may_expire = update_mounts(caches);

	for (size_t i = 0; i < caches->export_count; i++) {
		struct kernel_cache *cache = caches->exports[i];

		if (may_expire)
			kernel_files_expire(cache->files, now);
		reap_helper(&cache->helper);
		advance(cache);
	}
}

/* A batch is left unfinished, so that kernel_cache_refuses() holds while its helper dies. */
void
kernel_caches_stop(struct kernel_caches *caches)
{
	caches->stopped = true;
	for (size_t i = 0; i < caches->export_count; i++) {
		close_helper(&caches->exports[i]->helper);
		caches->exports[i]->shards_left = 0;
	}
}

bool
kernel_caches_free(struct kernel_caches *caches)
{
	kernel_caches_stop(caches);
	if (!workqueue_free(caches->workqueue))
		return false;
	for (size_t i = 0; i < caches->export_count; i++) {
		struct kernel_cache *cache = caches->exports[i];

		cache->export->kernel = NULL;
		reap_helper(&cache->helper);
		event_free(cache->timer);
		kernel_files_free(cache->files);
		free(cache);
	}
	kernel_mounts_clear(&caches->mounts);
	if (caches->table_fd >= 0)
		close(caches->table_fd);
	free(caches);
	return true;
}

static const char *
state_name(const struct kernel_caches *caches)
{
	if (!caches->mounted)
		return "no_mounts";
	return caches->permitted ? "active" : "not_permitted";
}

json_t *
kernel_caches_report(const struct kernel_caches *caches)
{
	size_t waiting = 0;

	for (size_t i = 0; i < caches->export_count; i++)
		waiting += kernel_files_queued(caches->exports[i]->files) +
			   caches->exports[i]->batch_count;
	return must(json_pack(
		"{s:s, s:I, s:I, s:I, s:I, s:I, s:I}", "state", state_name(caches), "files",
		(json_int_t)caches->limits.count, "waiting", (json_int_t)waiting, "revalidated",
		(json_int_t)caches->revalidated, "failed", (json_int_t)caches->failed, "timeouts",
		(json_int_t)caches->timeouts, "evicted", (json_int_t)caches->limits.evicted));
}
