#include "proxy/front/mount_resolve.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/front/mount_task.h"
#include "proxy/front/subdir_probe.h"
#include "proxy/front/translate.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

/* A mount of a rejected export waits this long for the monitor to check the links again. */
#define LINK_CHECK_TIMEOUT SECOND

/* If mountd still disagrees with the links after this many checks of them, mountd is believed. */
#define MAX_RECHECKS 3

/* One walk resolves all symbolic links in a path, so more are needed only if the path changes. */
#define MAX_REWRITES 4

/*
 * The NAS's export list is reused for as long as it agrees with mountd's answers. A refusal or a
 * command needs a list that is at most this old. A failure to get one is remembered for as long.
 */
#define EXPORT_LIST_TTL (2 * SECOND)

#define ONLY_A_PREFIX "the NAS exports only directories below it; see showmount -e"
#define NO_SUCH_EXPORT "it lies in none of the NAS's exports; see showmount -e"

struct mount_resolution {
	struct mount_task task;
	unsigned rechecks, rewrites;

	char path[MOUNT_PATH_SIZE]; /* as requested, or as a walk has rewritten it */
	mountstat3 path_status;     /* mountd's answer for `path` */
	struct handle path_handle;
	bool by_lookup; /* LOOKUPs from the root lead to path_handle too */

	struct path_walk_result walk; /* of the latest walk; use walked_path, not walk.path */
	char walked_path[MOUNT_PATH_SIZE];

	struct mounted_path base; /* the NAS's export that contains `path` */
	uint64_t base_fsid;
	struct subdir_probe probe;
};

/* These are the steps, in the order in which they can run. */
static mount_step handle_root_mnt, handle_root_getattr, handle_path_mnt, handle_locating_walk,
	find_base_of_accepted, find_base_of_refused, handle_base_mnt, handle_base_walk,
	accept_unless_outside, handle_base_getattr, handle_base_listing, run_subdir_probe,
	handle_fallback_walk, handle_fallback_getattr;

static struct mount_resolution *
resolution_of(struct mount_task *task)
{
	return CONTAINER_OF(task, struct mount_resolution, task);
}

/*
 * Fails the mount, and forgets any earlier mount of the same path. If that was an export, the NAS
 * may have removed it, so programs that still use it should get the NAS's answers.
 */
static void
refuse(struct mount_task *task, mountstat3 status, const char *errmsg)
{
	struct meta_export *cache = meta_find_export(task->front->shared.meta, task->export);
	struct mounted_path earlier;

	if (mounted_paths_find(task->export->mounts, task->requested_path, &earlier) &&
	    strcmp(earlier.path, task->requested_path) == 0) {
		nfs_fh3 handle = handle_view(&earlier.handle);

		if (earlier.is_export && cache != NULL)
			metacache_refresh(cache, &handle, meta_now());
		mounted_paths_remove(task->export->mounts, earlier.path);
	}
	mount_task_fail(task, status, errmsg);
}

/* Returns whether the NAS lists no export that contains `path`, but some below it. */
static bool
is_above_exports(const struct mount_task *task, const char *path)
{
	size_t count;

	mount_task_exports_below(task, path, &count);
	return count > 0 && mount_task_find_base(task, path) == NULL;
}

static const char *
explain_refusal(struct mount_task *task)
{
	const struct mount_resolution *mount = resolution_of(task);

	if (export_is_prefix(task->export) && subdir_probe_is_needed(mount->path_status) &&
	    !task->front_export->listing_failed && mount_task_find_base(task, mount->path) == NULL)
		return is_above_exports(task, mount->path) ? ONLY_A_PREFIX : NO_SUCH_EXPORT;
	return mount->path_status == MNT3ERR_NOENT ? "the NAS's mountd finds no such directory"
						   : "the NAS's mountd refuses it";
}

static void
forward_refusal(struct mount_task *task)
{
	refuse(task, resolution_of(task)->path_status, explain_refusal(task));
}

static void
finish_with_handle(struct mount_task *task, const struct handle *handle)
{
	struct path_walk_result result = { .status = MNT3_OK };
	nfs_fh3 nas = handle_view(handle);
	nfsstat3 status = translate_handle(task->export, &nas, &result.handle);

	if (status == NFS3_OK) {
		task->export->mounted = true;
		mount_task_finish(task, &result);
	} else if (status == NFS3ERR_JUKEBOX) {
		mount_task_back_off(task);
	} else {
		mount_task_fail(task, MNT3ERR_SERVERFAULT,
				"the NAS's file handle leaves no room to name the export");
	}
}

static bool
is_normalized(const char *path)
{
	char normal[MOUNT_PATH_SIZE];

	memcpy(normal, path, MOUNT_PATH_SIZE);
	return path_normalize(normal) && strcmp(normal, path) == 0;
}

static bool
is_listed(const struct mount_task *task, const char *path)
{
	const char *base = mount_task_find_base(task, path);

	return base != NULL && strcmp(base, path) == 0;
}

static bool
walk_found_handle(const struct mount_resolution *mount)
{
	nfs_fh3 accepted = handle_view(&mount->path_handle);

	return mount->walk.status == MNT3_OK && handle_matches(&mount->walk.handle, &accepted);
}

static void
record_for_client(struct mount_task *task, struct mounted_path *mounted)
{
	nfs_fh3 handle = handle_view(&mounted->handle);
	struct mounted_path same;

	mounted->is_export =
		is_listed(task, mounted->path) ||
		(export_is_prefix(task->export) && task->front_export->nas_exports.count == 0);
	/* mountd has followed a symbolic link that we cannot see, such as one above the exports. */
	if (!is_listed(task, mounted->real_path) && !walk_found_handle(resolution_of(task)) &&
	    mounted_paths_find_key(task->export->mounts, handle_hash(&handle), &same) &&
	    is_listed(task, same.real_path))
		memcpy(mounted->real_path, same.real_path, MOUNT_PATH_SIZE);
	mount_task_record(task, mounted, true);
}

static void
handle_node_check(struct mount_task *task)
{
	const struct mount_resolution *mount = resolution_of(task);
	struct mounted_path mounted = { .handle = mount->path_handle,
					.by_lookup = mount->by_lookup };
	const char *requested = task->requested_path, *walked = mount->walked_path;

	if (task->node_check.differ) {
		refuse(task, MNT3ERR_ACCES,
		       "the NAS's nodes have different directories there; export it alike on all, "
		       "or give it an [export] of its own");
		return;
	}
	/* A path that still contains ".." cannot be recorded, so the other form is used for it. */
	memcpy(mounted.path, is_normalized(requested) ? requested : walked, MOUNT_PATH_SIZE);
	memcpy(mounted.real_path, is_normalized(walked) ? walked : requested, MOUNT_PATH_SIZE);
	if (is_normalized(mounted.path) && mounted.path[0] != '\0' && mounted.real_path[0] != '\0')
		record_for_client(task, &mounted);
	finish_with_handle(task, &mounted.handle);
}

/* Gives the client path_handle, which lies at walked_path, if all nodes agree on it. */
static void
check_nodes_and_finish(struct mount_task *task, bool by_lookup)
{
	struct mount_resolution *mount = resolution_of(task);

	mount->by_lookup = by_lookup;
	mount_task_check_nodes(task, &mount->path_handle, handle_node_check);
}

static void
on_walk_done(void *context, const struct path_walk_result *result)
{
	struct mount_task *task = context;
	struct mount_resolution *mount = resolution_of(task);

	if (result == NULL) {
		mount_task_finish(task, NULL);
		return;
	}
	mount->walk = *result;
	if (result->path == NULL ||
	    snprintf(mount->walked_path, MOUNT_PATH_SIZE, "%s", result->path) >= MOUNT_PATH_SIZE)
		memcpy(mount->walked_path, mount->path, MOUNT_PATH_SIZE);
	task->next(task);
}

/* Walks `path`, from the base if one has been mounted and otherwise from the root. */
static void
start_walk(struct mount_task *task, mount_step *next)
{
	const struct mount_resolution *mount = resolution_of(task);
	const struct mounted_path *base = &mount->base;
	struct path_walk_options options = { .mounted = base->path[0] != '\0' ? base : NULL,
					     .only_from_mounted = true };

	task->wait = MOUNT_WAIT_STAGES;
	task->next = next;
	path_walk_start(task->front, task->front_export, mount->path, &task->request.call.caller,
			options, on_walk_done, task);
}

/* Returns the attributes in the latest NFS reply, or NULL if that call failed. */
static const fattr3 *
last_attributes(struct mount_task *task)
{
	struct request *request = &task->request;

	return request_succeeded(request) ? reply_attributes(&request->reply, request->call.proc)
					  : NULL;
}

/* Returns the ttl of the rule or export that covers `path`, or 0 if the path is not cached. */
static int64_t
ttl_at(const struct mount_task *task, const char *path)
{
	const struct active_config *active = task->front->shared.active;
	const struct config_export *export = task->export->config;
	struct config_caching caching;
	char full_path[2 * MOUNT_PATH_SIZE];

	snprintf(full_path, sizeof(full_path), "/%s/%s", export->name, path);
	path_normalize(full_path + 1);
	caching = config_caching_at(active->config, (size_t)(task->export - active->exports),
				    full_path);
	return caching.cache ? caching.ttl : 0;
}

/* Step 1: the export's root. */

/*
 * The NAS may have begun to export the path since its links were rejected, or found it to be a
 * prefix. This requests a check of the links, and returns true while the mount should wait for it.
 */
static bool
wait_for_link_check(struct mount_task *task)
{
	const struct linkset *links = &task->export->links;
	int64_t now = clock_now();

	if (task->recheck_since == 0)
		task->recheck_since = now;
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->checked_at < task->recheck_since)
			return now - task->started_at < LINK_CHECK_TIMEOUT;
	return false;
}

static void
mount_path(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);

	mount->base = (struct mounted_path){ 0 };
	mount_task_send_mnt(task, mount->path, "", handle_path_mnt);
}

static void
start(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);
	const struct export *export = task->export;

	memcpy(mount->path, task->requested_path, MOUNT_PATH_SIZE);
	mount->rewrites = 0;
	if ((!export->identified || export_is_prefix(export)) && mount->path[0] != '\0' &&
	    is_normalized(mount->path))
		free(atomic_exchange(&task->export->wanted_path, strdup(mount->path)));
	if (export->rejected || (export_is_prefix(export) && mount->path[0] == '\0')) {
		if (wait_for_link_check(task))
			mount_task_retry(task);
		else if (export->rejected)
			mount_task_fail(task, MNT3ERR_ACCES,
					"all its links are rejected; see nfsplus-status");
		else
			mount_task_fail(task, MNT3ERR_ACCES, ONLY_A_PREFIX);
	} else if (export->identified && mount_task_connect(task, true)) {
		if (export_is_prefix(export))
			mount_path(task);
		else
			mount_task_send_mnt(task, "", "", handle_root_mnt);
	} else {
		if (clock_now() - task->started_at >= export->config->link_timeout)
			log_ratelimited("a mount of %s waits for %s link; see nfsplus-status",
					ESCAPED(export->config->name),
					export->identified ? "a" : "its first");
		mount_task_retry(task);
	}
}

/*
 * Is called when the NAS's answer for the root differs from what the link last showed. Returns true
 * if the task now waits for the monitor to check the links, which may change the export's identity.
 */
static bool
recheck_links(struct mount_task *task)
{
	if (resolution_of(task)->rechecks++ >= MAX_RECHECKS)
		return false;
	task->recheck_since = clock_now();
	mount_task_retry(task);
	return true;
}

/* A subdirectory may be exported although the root is refused. */
static void
continue_after_root(struct mount_task *task)
{
	const struct mount_resolution *mount = resolution_of(task);

	task->export->root_refused = mount->path_status != MNT3_OK;
	if (mount->path[0] != '\0')
		mount_path(task);
	else if (mount->path_status == MNT3_OK)
		finish_with_handle(task, &mount->path_handle);
	else
		forward_refusal(task);
}

/*
 * A different file system may have the same root handle, so the attributes must be compared too.
 * Without a ttl, it is enough to make the client's next call on the root go to the NAS.
 */
static void
check_root_attributes(struct mount_task *task)
{
	const struct handle *handle = &resolution_of(task)->path_handle;
	struct meta_export *cache = meta_find_export(task->front->shared.meta, task->export);
	nfs_fh3 root = handle_view(handle);

	if (ttl_at(task, "") > 0) {
		mount_task_send_nfs(task, NFS3_GETATTR, handle, handle_root_getattr);
		return;
	}
	if (cache != NULL)
		metacache_revalidate(cache, &root, meta_now());
	continue_after_root(task);
}

static void
handle_root_mnt(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);
	nfs_fh3 root = handle_view(&task->export->root.handle);
	bool accepted = task->mnt_status == MNT3_OK;
	bool as_expected = task->link->mount_refused
				   ? !accepted
				   : accepted && handle_matches(&task->mnt_handle, &root);

	mount->path_status = task->mnt_status;
	mount->path_handle = task->mnt_handle;
	if (!as_expected && recheck_links(task))
		return;
	if (accepted)
		check_root_attributes(task);
	else
		continue_after_root(task);
}

static void
handle_root_getattr(struct mount_task *task)
{
	if (identity_has_attributes(&task->export->root, last_attributes(task)) ||
	    task->link->mount_refused || !recheck_links(task))
		continue_after_root(task);
}

/* Steps 2 and 3: the whole path, and where its handle lies. */

static void
handle_path_mnt(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);

	mount->path_status = task->mnt_status;
	mount->path_handle = task->mnt_handle;
	if (task->mnt_status == MNT3_OK && export_is_prefix(task->export)) {
		mount->walk = (struct path_walk_result){ 0 };
		memcpy(mount->walked_path, mount->path, MOUNT_PATH_SIZE);
		find_base_of_accepted(task);
	} else if (task->mnt_status == MNT3_OK) {
		start_walk(task, handle_locating_walk);
	} else if (subdir_probe_is_needed(task->mnt_status) && mount->path[0] != '\0') {
		mount_task_get_export_list(task, clock_now() - EXPORT_LIST_TTL,
					   find_base_of_refused);
	} else {
		forward_refusal(task);
	}
}

/* This walk does not decide access. Rules and commands need the path at which the handle lies. */
static void
handle_locating_walk(struct mount_task *task)
{
	if (walk_found_handle(resolution_of(task)))
		check_nodes_and_finish(task, true);
	else
		find_base_of_accepted(task);
}

static void
mount_base(struct mount_task *task, const char *path, mount_step *next)
{
	struct mounted_path *base = &resolution_of(task)->base;

	snprintf(base->path, MOUNT_PATH_SIZE, "%s", path);
	memcpy(base->real_path, base->path, MOUNT_PATH_SIZE);
	base->is_export = true;
	mount_task_send_mnt(task, base->path, "", next);
}

/*
 * Returns how recent an export list must be to say where `path` lies. Below a prefix, a path that
 * the list does not cover is most likely in an export that has just been added.
 */
static int64_t
list_needed_since(const struct mount_task *task, const char *path)
{
	bool is_unknown = export_is_prefix(task->export) && !task->front_export->listing_failed &&
			  mount_task_find_base(task, path) == NULL && !is_above_exports(task, path);

	return is_unknown ? task->started_at : task->started_at - EXPORT_LIST_TTL;
}

/*
 * Symbolic links within a nested export are seen only by a walk from that export's root. The list
 * that we have is tried first, because the walk shows whether it was right.
 */
static void
find_base_of_accepted(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);
	const char *base = mount_task_find_base(task, mount->walked_path);
	int64_t since = list_needed_since(task, mount->walked_path);
	bool is_base = base != NULL && strcmp(base, mount->walked_path) == 0;

	if (!is_base && base != NULL && base[0] != '\0' && strcmp(base, mount->base.path) != 0 &&
	    mount->rewrites++ < MAX_REWRITES) {
		memcpy(mount->path, mount->walked_path, MOUNT_PATH_SIZE);
		mount_base(task, base, handle_base_mnt);
	} else if (!is_base && !mount_task_has_export_list(task, since)) {
		mount_task_get_export_list(task, since, find_base_of_accepted);
	} else {
		accept_unless_outside(task);
	}
}

/* The refusal stands if the path is itself in the NAS's export list, or lies in no export. */
static void
find_base_of_refused(struct mount_task *task)
{
	const char *path = resolution_of(task)->path;
	const char *base = mount_task_find_base(task, path);
	const char *rest = base != NULL ? path_below(path, base) : NULL;

	if (rest == NULL || rest[0] == '\0' || task->front_export->listing_failed)
		forward_refusal(task);
	else
		mount_base(task, base, handle_base_mnt);
}

static void
handle_base_mnt(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);
	struct mounted_path *base = &mount->base;
	bool path_accepted = mount->path_status == MNT3_OK;
	bool base_accepted = task->mnt_status == MNT3_OK;

	base->handle = task->mnt_handle;
	if (base_accepted && base->path[0] != '\0')
		mount_task_record(task, base, false);
	if (path_accepted && base_accepted)
		start_walk(task, handle_base_walk);
	else if (path_accepted)
		find_base_of_accepted(task);
	else if (base_accepted)
		mount_task_send_nfs(task, NFS3_GETATTR, &base->handle, handle_base_getattr);
	else
		forward_refusal(task);
}

static void
handle_base_walk(struct mount_task *task)
{
	if (walk_found_handle(resolution_of(task)))
		check_nodes_and_finish(task, false);
	else
		find_base_of_accepted(task);
}

/*
 * Returns false if `path` in the conf file is only a subdirectory of an export of the NAS, or if
 * the NAS gave no export list.
 */
static bool
is_whole_nas_export(const struct mount_task *task)
{
	return export_is_prefix(task->export) || is_listed(task, "");
}

/*
 * Decides on a handle that mountd has accepted, but that LOOKUPs from the root do not lead to.
 * mountd does not know that the conf file may narrow its export, so we enforce that limit here.
 */
static void
accept_unless_outside(struct mount_task *task)
{
	const struct path_walk_result *walk = &resolution_of(task)->walk;

	if (walk->leaves_export && !is_whole_nas_export(task))
		refuse(task, MNT3ERR_ACCES, walk->errmsg);
	else
		check_nodes_and_finish(task, false);
}

/* Step 4: a mountd that may not mount subdirectories at all. */

static void
handle_base_getattr(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);
	const fattr3 *attributes = last_attributes(task);

	if (attributes == NULL) {
		forward_refusal(task);
		return;
	}
	mount->base_fsid = attributes->fsid;
	mount_task_send_nfs(task, NFS3_READDIRPLUS, &mount->base.handle, handle_base_listing);
}

static void
handle_base_listing(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);
	char nas_path[MOUNT_PATH_SIZE];

	subdir_probe_init(&mount->probe, path_below(mount->path, mount->base.path),
			  mount->path_status);
	if (request_succeeded(&task->request) &&
	    mount_task_nas_path(task, mount->base.path, "", nas_path))
		subdir_probe_add_listing(&mount->probe, &task->request.reply.results.listing,
					 nas_path, &task->front_export->nas_exports);
	run_subdir_probe(task);
}

static void
run_subdir_probe(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);

	switch (subdir_probe_next(&mount->probe, task->mnt_status)) {
	case SUBDIR_PROBE_SEND:
		mount_task_send_mnt(task, mount->base.path, mount->probe.path, run_subdir_probe);
		break;
	case SUBDIR_PROBE_SUPPORTED:
		forward_refusal(task);
		break;
	case SUBDIR_PROBE_UNSUPPORTED:
		start_walk(task, handle_fallback_walk);
		break;
	}
}

/* A symbolic link may lead into another export, so mountd is asked again for a rewritten path. */
static void
mount_walked_path(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);

	if (++mount->rewrites > MAX_REWRITES) {
		mount_task_fail(task, MNT3ERR_INVAL, "too many symbolic links");
		return;
	}
	memcpy(mount->path, mount->walked_path, MOUNT_PATH_SIZE);
	mount_path(task);
}

static void
handle_fallback_walk(struct mount_task *task)
{
	struct mount_resolution *mount = resolution_of(task);
	const struct path_walk_result *walk = &mount->walk;

	if (walk->status != MNT3_OK && !walk->leaves_mounted) {
		refuse(task, walk->status, walk->errmsg);
	} else if (strcmp(mount->walked_path, mount->path) != 0) {
		mount_walked_path(task);
	} else if (walk->type != NF3DIR) {
		refuse(task, MNT3ERR_NOTDIR, "it is not a directory");
	} else {
		mount->path_handle = walk->handle;
		mount_task_send_nfs(task, NFS3_GETATTR, &mount->path_handle,
				    handle_fallback_getattr);
	}
}

/* The walk must end on the base's file system, as mountd has accepted no other. */
static void
handle_fallback_getattr(struct mount_task *task)
{
	const struct mount_resolution *mount = resolution_of(task);
	const fattr3 *attributes = last_attributes(task);

	if (attributes == NULL || attributes->fsid != mount->base_fsid)
		forward_refusal(task);
	else
		check_nodes_and_finish(task, mount->base.path[0] == '\0');
}

/* These two handle a mountd that does not answer. */

static void
on_mountd_failed(struct mount_task *task, const char *errmsg)
{
	if (clock_now() - task->started_at >= task->export->config->link_timeout)
		log_ratelimited("a mount of %s waits for the NAS's mountd: %s",
				ESCAPED(task->export->config->name), errmsg);
	mount_task_back_off(task);
}

/* Under `ttl = forever`, the root or a path that was mounted before is mounted without mountd. */
static bool
reuse_earlier_mount(struct mount_task *task)
{
	const struct export *export = task->export;
	struct mounted_path earlier;

	if (task->wait != MOUNT_WAIT_RETRY && task->mountd_answered)
		return false;
	if (export_is_prefix(export) && task->requested_path[0] == '\0')
		return false;
	if (!export->identified || export->rejected || export->root_refused ||
	    resolution_of(task)->rechecks > 0)
		return false;
	earlier = (struct mounted_path){ .handle = export->root.handle };
	if (task->requested_path[0] != '\0')
		mounted_paths_find(export->mounts, task->requested_path, &earlier);
	if (strcmp(earlier.path, task->requested_path) != 0 ||
	    ttl_at(task, earlier.real_path) != CONFIG_FOREVER)
		return false;
	if (earlier.path[0] != '\0')
		mount_task_record(task, &earlier, true);
	finish_with_handle(task, &earlier.handle);
	return true;
}

/* The rest runs in place of all the steps above if `nested_only` is set. */

static void
finish_nested(struct mount_task *task)
{
	const char *path = task->requested_path;
	struct path_walk_result result = { .status = MNT3_OK };
	struct mounted_path mounted;

	if (!export_is_prefix(task->export) ||
	    mounted_paths_find(task->export->mounts, path, &mounted)) {
		mount_task_finish(task, &result);
	} else if (is_above_exports(task, path)) {
		result.above_exports = true;
		mount_task_finish(task, &result);
	} else if (mount_task_find_base(task, path) == NULL &&
		   !task->front_export->listing_failed &&
		   mount_task_has_export_list(task, task->started_at)) {
		mount_task_fail(task, MNT3ERR_NOENT, NO_SUCH_EXPORT);
	} else {
		mount_task_fail(task, MNT3ERR_IO,
				"it is not mounted, and the NAS's mountd does not answer");
	}
}

/* Returns the nested export that contains the requested path, or NULL if none needs mounting. */
static const char *
find_unmounted_base(const struct mount_task *task)
{
	const char *base = mount_task_find_base(task, task->requested_path);
	struct mounted_path mounted;

	if (base == NULL || base[0] == '\0' || task->front_export->listing_failed ||
	    (mounted_paths_find(task->export->mounts, task->requested_path, &mounted) &&
	     strlen(mounted.path) >= strlen(base)))
		return NULL;
	return base;
}

static void
handle_nested_mnt(struct mount_task *task)
{
	struct mounted_path *base = &resolution_of(task)->base;

	if (task->mnt_status != MNT3_OK) {
		mount_task_fail(task, task->mnt_status, "the NAS's mountd refuses its export");
		return;
	}
	base->handle = task->mnt_handle;
	mount_task_record(task, base, false);
	finish_nested(task);
}

static void
mount_nested(struct mount_task *task)
{
	const char *path = find_unmounted_base(task);

	if (path == NULL)
		finish_nested(task);
	else
		mount_base(task, path, handle_nested_mnt);
}

static void
start_nested(struct mount_task *task)
{
	int64_t since = list_needed_since(task, task->requested_path);

	if ((mount_task_has_export_list(task, since) && find_unmounted_base(task) == NULL) ||
	    !mount_task_connect(task, false))
		finish_nested(task);
	else
		mount_task_get_export_list(task, since, mount_nested);
}

/* Counts as a failure to get the list, so that the next commands do not wait for mountd as well. */
static void
on_nested_mountd_failed(struct mount_task *task, const char *errmsg)
{
	(void)errmsg;
	task->front_export->listing_failed = true;
	task->front_export->listed_at = clock_now();
	finish_nested(task);
}

/* These two run instead if `list_only` is set. */

static void
finish_listing(struct mount_task *task)
{
	mount_task_finish(task, &(struct path_walk_result){ .status = MNT3_OK });
}

static void
start_listing(struct mount_task *task)
{
	int64_t since = task->started_at - EXPORT_LIST_TTL;

	if (mount_task_has_export_list(task, since) || !mount_task_connect(task, false))
		finish_listing(task);
	else
		mount_task_get_export_list(task, since, finish_listing);
}

void
mount_resolve_start(struct front *front, struct front_export *front_export, const char *path,
		    const struct credential *caller, struct mount_resolve_options options,
		    path_walk_callback *done, void *context)
{
	static const struct mount_task_ops ops = { start, on_mountd_failed, reuse_earlier_mount };
	static const struct mount_task_ops nested_ops = { start_nested, on_nested_mountd_failed,
							  NULL };
	static const struct mount_task_ops list_ops = { start_listing, NULL, NULL };
	struct mount_task *task = &NEW(struct mount_resolution)->task;

	if (options.list_only)
		task->ops = &list_ops;
	else
		task->ops = options.nested_only ? &nested_ops : &ops;
	task->is_wanted = options.is_wanted;
	task->done = done;
	task->context = context;
	mount_task_start(task, front, front_export, path, caller);
}
