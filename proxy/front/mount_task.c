#include "proxy/front/mount_task.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/link/mountd.h"
#include "proxy/meta/meta.h"

/* Each task takes several kilobytes outside `buffers`, so a worker runs only this many. */
#define MAX_TASKS 2048

/* This bounds one worker's connections to one export's mountd, which use reserved ports. */
#define MAX_MOUNTD_CONNS 8

/* mount.nfs has given up and sent a new MNT call long before this. */
#define TASK_TIMEOUT (10 * MINUTE)

#define MIN_BACKOFF (50 * MILLISECOND)
#define MAX_BACKOFF SECOND
#define MAX_MOUNTD_TIMEOUT MINUTE

/* READDIRPLUS only has to find a few directory names for subdir_probe.c. */
#define LISTING_BYTES 8192

static void
disconnect(struct mount_task *task)
{
	if (task->mountd == NULL)
		return;
	if (task->wait == MOUNT_WAIT_EXPORT)
		task->front_export->listing = false;
	mountd_close(task->mountd);
	task->mountd = NULL;
	task->front_export->mountd_conns--;
}

void
mount_task_finish(struct mount_task *task, const struct path_walk_result *result)
{
	disconnect(task);
	TAILQ_REMOVE(&task->front->mount_tasks, task, entry);
	task->front->mount_task_count--;
	task->done(task->context, result);
	request_clear(&task->request);
	free(task);
}

void
mount_task_fail(struct mount_task *task, mountstat3 status, const char *errmsg)
{
	mount_task_finish(task, &(struct path_walk_result){ .status = status, .errmsg = errmsg });
}

static void
retry_after(struct mount_task *task, int64_t delay)
{
	disconnect(task);
	task->wait = MOUNT_WAIT_RETRY;
	task->retry_at = clock_now() + delay;
	front_wake(task->front);
}

void
mount_task_retry(struct mount_task *task)
{
	retry_after(task, 0);
}

void
mount_task_back_off(struct mount_task *task)
{
	task->backoff = MIN(MAX(2 * task->backoff, MIN_BACKOFF), MAX_BACKOFF);
	retry_after(task, task->backoff);
}

/* A failure does not fail the task, because the list may just be too long to receive. */
static void
store_export_list(struct mount_task *task, const struct reply *reply)
{
	struct front_export *front_export = task->front_export;

	task->wait = MOUNT_WAIT_OTHERS_EXPORT; /* so that disconnect() ends no later call */
	front_export->listing = false;
	front_export->listing_failed = reply == NULL || reply->rpc.result != RPC_RESULT_SUCCESS;
	front_export->listed_at = front_export->listing_failed ? clock_now() : task->list_since;
	if (front_export->listing_failed)
		return;
	export_index_clear(&front_export->nas_exports);
	if (!export_index_init(&front_export->nas_exports, &reply->results.exports))
		must(NULL);
}

static void
on_mountd_reply(void *context, struct reply *reply, const char *errmsg)
{
	struct mount_task *task = context;

	task->mountd_answered |= reply != NULL;
	if (task->wait == MOUNT_WAIT_EXPORT) {
		store_export_list(task, reply);
	} else if (reply == NULL) {
		task->failures++;
		task->ops->mountd_failed(task, errmsg);
		return;
	} else if ((task->mnt_status = mountd_status(reply)) == MNT3_OK) {
		task->mnt_handle = mountd_handle(reply);
	}
	task->next(task);
}

/*
 * Sets task->link to one of the links in the best state, moving on to the next after each failure.
 * Returns the number of such links.
 */
static unsigned
choose_link(struct mount_task *task)
{
	const struct linkset *links = &task->export->links;
	struct link *best[CONFIG_MAX_LINKS];
	enum link_use best_use = LINK_USE_LAST_RESORT;
	unsigned found = 0;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		struct link *link = links->links[i];
		enum link_use use = link->use;

		if (use > best_use) {
			best_use = use;
			found = 0;
		}
		if (use == best_use && link->checked_at >= task->recheck_since)
			best[found++] = link;
	}
	if (found > 0)
		task->link = best[task->failures % found];
	return found;
}

bool
mount_task_connect(struct mount_task *task, bool wait_if_only_link)
{
	const struct config_export *config = task->export->config;
	struct mountd_options options = { config->mount_port, config->link_timeout,
					  MAX_MOUNTD_TIMEOUT };
	unsigned choices = choose_link(task);

	if (choices == 0)
		return false;
	/* The timeout doubles after each round over the links, in case mountd is merely slow. */
	if (choices > 1 || !wait_if_only_link)
		options.reply_timeout =
			MIN(config->link_timeout << MIN(task->failures / choices, 8U),
			    MAX_MOUNTD_TIMEOUT);
	task->mountd = mountd_open(task->front->base, task->link, options, on_mountd_reply, task);
	task->front_export->mountd_conns++;
	return true;
}

bool
mount_task_nas_path(const struct mount_task *task, const char *path, const char *subpath,
		    char nas_path[MOUNT_PATH_SIZE])
{
	const char *export_path = task->export->config->path;

	if (strcmp(export_path, "/") == 0 && (path[0] != '\0' || subpath[0] != '\0'))
		export_path = "";
	return snprintf(nas_path, MOUNT_PATH_SIZE, "%s%s%s%s%s", export_path,
			path[0] != '\0' ? "/" : "", path, subpath[0] != '\0' ? "/" : "",
			subpath) < MOUNT_PATH_SIZE;
}

void
mount_task_send_mnt(struct mount_task *task, const char *path, const char *subpath,
		    mount_step *next)
{
	char nas_path[MOUNT_PATH_SIZE];

	if (!mount_task_nas_path(task, path, subpath, nas_path)) {
		mount_task_fail(task, MNT3ERR_NAMETOOLONG, "its path on the NAS is too long");
		return;
	}
	task->wait = MOUNT_WAIT_MNT;
	task->next = next;
	mountd_mount(task->mountd, nas_path);
}

bool
mount_task_has_export_list(const struct mount_task *task, int64_t since)
{
	return task->front_export->listed_at != 0 && task->front_export->listed_at >= since;
}

void
mount_task_get_export_list(struct mount_task *task, int64_t since, mount_step *next)
{
	task->next = next;
	if (mount_task_has_export_list(task, since)) {
		next(task);
	} else if (task->front_export->listing) {
		task->wait = MOUNT_WAIT_OTHERS_EXPORT;
		task->list_since = since;
	} else {
		task->wait = MOUNT_WAIT_EXPORT;
		task->list_since = clock_now();
		task->front_export->listing = true;
		mountd_list_exports(task->mountd);
	}
}

static void
wait_for_stages(struct mount_task *task, mount_step *next)
{
	task->wait = MOUNT_WAIT_STAGES;
	task->next = next;
	task->front->pending_calls++;
	front_wake(task->front);
}

static void
on_nfs_reply(struct request *request, void *context)
{
	struct mount_task *task = context;

	task->front->pending_calls--;
	if (request->outcome != OUTCOME_REPLIED)
		mount_task_finish(task, NULL);
	else if (reply_status(&request->reply) == NFS3ERR_JUKEBOX)
		mount_task_back_off(task);
	else
		task->next(task);
}

void
mount_task_send_nfs(struct mount_task *task, unsigned proc, const struct handle *handle,
		    mount_step *next)
{
	struct request *request = &task->request;

	request_reset(request);
	request->bypass_cache = true;
	request->call.proc = &procs[proc];
	/* This serves GETATTR too, because the arguments of both begin with the handle. */
	request->call.args.readdirplus = (READDIRPLUS3args){ .dir = handle_view(handle),
							     .dircount = LISTING_BYTES,
							     .maxcount = LISTING_BYTES };
	wait_for_stages(task, next);
	request_submit(request, task->front_export->stages, on_nfs_reply, task);
}

static void
end_node_call(struct mount_task *task)
{
	if (--task->node_check.pending > 0)
		return;
	task->front->pending_calls--;
	if (task->node_check.stopped)
		mount_task_finish(task, NULL);
	else
		task->next(task);
}

/* A node that has gone down meanwhile, or that answers JUKEBOX, is left out of the comparison. */
static void
on_node_reply(struct request *getattr, void *context)
{
	struct mount_task *task = context;
	struct node_check *check = &task->node_check;
	nfsstat3 status = reply_status(&getattr->reply);

	check->stopped |= getattr->outcome == OUTCOME_STOPPED;
	if (getattr->outcome == OUTCOME_REPLIED && status != NFS3ERR_JUKEBOX) {
		const fattr3 *seen = status == NFS3_OK
					     ? reply_attributes(&getattr->reply, getattr->call.proc)
					     : &(fattr3){ 0 };

		check->differ |= check->replies++ > 0 &&
				 (status != check->status || seen->fsid != check->fsid ||
				  seen->fileid != check->fileid);
		check->status = status;
		check->fsid = seen->fsid;
		check->fileid = seen->fileid;
	}
	request_free(getattr);
	end_node_call(task);
}

static bool
is_first_usable_link_of_node(const struct linkset *links, unsigned index)
{
	for (unsigned i = 0; i < index; i++)
		if (links->links[i]->use == LINK_USE_NORMAL &&
		    links->links[i]->node == links->links[index]->node)
			return false;
	return links->links[index]->use == LINK_USE_NORMAL;
}

void
mount_task_check_nodes(struct mount_task *task, const struct handle *handle, mount_step *next)
{
	const struct linkset *links = &task->export->links;

	task->node_check = (struct node_check){ .pending = 1 };
	wait_for_stages(task, next);
	for (unsigned i = 0, count = links->count; i < count; i++) {
		struct request *getattr;

		if (!is_first_usable_link_of_node(links, i))
			continue;
		getattr = request_new(NFS3_GETATTR, &task->request.call.caller);
		getattr->call.args.handle = handle_view(handle);
		getattr->route.only_node = links->links[i]->node;
		getattr->bypass_cache = true;
		task->node_check.pending++;
		request_submit(getattr, task->front_export->stages, on_node_reply, task);
	}
	end_node_call(task);
}

const char *
mount_task_find_base(const struct mount_task *task, const char *path)
{
	char nas_path[MOUNT_PATH_SIZE];
	const char *base;

	if (!mount_task_nas_path(task, path, "", nas_path) || !path_normalize(nas_path) ||
	    (base = export_index_find(&task->front_export->nas_exports, nas_path)) == NULL)
		return NULL;
	return path_below(base, task->export->config->path);
}

char *const *
mount_task_exports_below(const struct mount_task *task, const char *path, size_t *count)
{
	char nas_path[MOUNT_PATH_SIZE];

	*count = 0;
	if (!mount_task_nas_path(task, path, "", nas_path) || !path_normalize(nas_path))
		return NULL;
	return export_index_below(&task->front_export->nas_exports, nas_path, count);
}

void
mount_task_record(struct mount_task *task, const struct mounted_path *mounted, bool for_client)
{
	struct meta_export *cache = meta_find_export(task->front->shared.meta, task->export);
	nfs_fh3 root = export_root_handle(task->export);

	/* A mount point needs the root, and no call may have brought that to the cache yet. */
	if (cache != NULL)
		metacache_set_root(cache, &root);
	mounted_paths_put(task->export->mounts, mounted, for_client);
}

static void
start_attempt(struct mount_task *task)
{
	struct linkset *links = &task->export->links;

	/*
	 * This asks the monitor to check the links. It is repeated on each attempt, because another
	 * worker may have overwritten check_after with an earlier time.
	 */
	if (links->check_after < task->recheck_since)
		links->check_after = task->recheck_since;
	task->mountd_answered = false;
	if (task->front_export->mountd_conns >= MAX_MOUNTD_CONNS)
		mount_task_retry(task);
	else
		task->ops->start(task);
}

/* Tasks that wait for a retry give way, so that a dead export cannot block mounts of others. */
static bool
drop_oldest_waiting(struct front *front)
{
	struct mount_task *task;

	TAILQ_FOREACH(task, &front->mount_tasks, entry) {
		if (task->wait == MOUNT_WAIT_RETRY) {
			mount_task_finish(task, NULL);
			return true;
		}
	}
	return false;
}

void
mount_task_start(struct mount_task *task, struct front *front, struct front_export *front_export,
		 const char *path, const struct credential *caller)
{
	if (front->mount_task_count >= MAX_TASKS && !drop_oldest_waiting(front)) {
		task->done(task->context, NULL);
		free(task);
		return;
	}
	task->front = front;
	task->front_export = front_export;
	task->export = front_export->export;
	task->started_at = clock_now();
	request_init(&task->request, NFS3_NULL, caller);
	snprintf(task->requested_path, MOUNT_PATH_SIZE, "%s", path);
	TAILQ_INSERT_TAIL(&front->mount_tasks, task, entry);
	front->mount_task_count++;
	front_wake(front);
	start_attempt(task);
}

static void
poll_task(struct mount_task *task, int64_t now)
{
	int64_t age = now - task->started_at;

	if (age >= TASK_TIMEOUT || (task->is_wanted != NULL && !task->is_wanted(task->context))) {
		mount_task_finish(task, NULL);
		return;
	}
	if (age >= task->export->config->link_timeout && task->ops->overdue != NULL &&
	    task->ops->overdue(task))
		return;
	if (task->wait == MOUNT_WAIT_RETRY && now >= task->retry_at)
		start_attempt(task);
	else if (task->wait == MOUNT_WAIT_OTHERS_EXPORT)
		mount_task_get_export_list(task, task->list_since, task->next);
}

void
mount_task_tick(struct front *front, int64_t now)
{
	struct mount_task *task, *next;

	for (task = TAILQ_FIRST(&front->mount_tasks); task != NULL; task = next) {
		next = TAILQ_NEXT(task, entry);
		if (task->wait != MOUNT_WAIT_STAGES)
			poll_task(task, now);
	}
}
