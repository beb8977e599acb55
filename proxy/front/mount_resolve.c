#include "proxy/front/mount_resolve.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/front/node_check.h"
#include "proxy/front/subdir_probe.h"
#include "proxy/front/translate.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/link/mountd.h"
#include "proxy/meta/meta.h"

#define MAX_RESOLUTIONS 256
#define MAX_MOUNTD_CONNS 8 /* of a worker, to one export's mountd */

/* mount.nfs has given up and asked anew long before. */
#define RESOLVE_TIMEOUT (10 * MINUTE)

#define MIN_BACKOFF (50 * MILLISECOND)
#define MAX_BACKOFF SECOND
#define MAX_MOUNTD_TIMEOUT MINUTE
#define LINK_CHECK_TIMEOUT SECOND

/* If the links have been checked this often and mountd still disagrees with them, it is believed.
 */
#define MAX_RECHECKS 3

/* A walk leaves no symbolic link in a path, so more are needed only if the path is changing. */
#define MAX_REWRITES 4

#define LISTING_BYTES 8192

/* For which commands share one answer to EXPORT, or one failure. */
#define EXPORT_LIST_TTL (2 * SECOND)

#define PATH_SIZE (CONFIG_MAX_PATH + 1)

struct mount_resolution;
typedef void resolve_step(struct mount_resolution *resolution);

enum resolve_wait {
	WAIT_RETRY,
	WAIT_MOUNTD,
	WAIT_STAGES, /* or for a walk */
};

/* Its paths are relative to the export's root. Each step sends one call and names the next step. */
struct mount_resolution {
	TAILQ_ENTRY(mount_resolution) entry;
	struct front *front;
	struct front_export *front_export;
	struct export *export;
	struct mount_resolve_options options;
	path_walk_callback *done;
	void *context;
	char requested_path[PATH_SIZE];

	enum resolve_wait wait;
	resolve_step *next;
	int64_t started_at, retry_at, backoff;
	int64_t recheck_since; /* only links that were checked since then will do */
	unsigned failures, rechecks, rewrites;
	struct link *link;
	struct mountd *mountd; /* or NULL */
	struct request request;

	/* What the last MNT and the last walk gave. */
	mountstat3 status;
	struct handle handle;
	struct path_walk_result walk;
	char walked_path[PATH_SIZE];

	char path[PATH_SIZE]; /* as asked, or as a walk has rewritten it */
	mountstat3 path_status;
	struct handle path_handle;
	bool by_lookup;           /* LOOKUPs from the root lead to that handle too */
	struct reply exports;     /* to EXPORT; empty if there is no list */
	struct mounted_path base; /* the NAS's export in which `path` lies */
	uint64_t base_fsid;
	struct subdir_probe probe;
};

static void start_attempt(struct mount_resolution *resolution);
static void mount_path(struct mount_resolution *resolution);

static void
disconnect(struct mount_resolution *resolution)
{
	if (resolution->mountd == NULL)
		return;
	mountd_close(resolution->mountd);
	resolution->mountd = NULL;
	resolution->front_export->mountd_conns--;
}

static void
finish(struct mount_resolution *resolution, const struct path_walk_result *result)
{
	disconnect(resolution);
	TAILQ_REMOVE(&resolution->front->resolutions, resolution, entry);
	resolution->front->resolution_count--;
	resolution->done(resolution->context, result);
	request_clear(&resolution->request);
	reply_clear(&resolution->exports);
	free(resolution);
}

static void
succeed(struct mount_resolution *resolution)
{
	finish(resolution, &(struct path_walk_result){ .status = MNT3_OK });
}

static void
fail(struct mount_resolution *resolution, mountstat3 status, const char *errmsg)
{
	finish(resolution, &(struct path_walk_result){ .status = status, .errmsg = errmsg });
}

static void
refuse(struct mount_resolution *resolution, mountstat3 status, const char *errmsg)
{
	mounted_paths_remove(resolution->export->mounts, resolution->requested_path);
	fail(resolution, status, errmsg);
}

static void
forward_refusal(struct mount_resolution *resolution)
{
	refuse(resolution, resolution->path_status,
	       resolution->path_status == MNT3ERR_NOENT ? "the NAS's mountd finds no such directory"
							: "the NAS's mountd refuses it");
}

/* Begins again after the delay. */
static void
retry(struct mount_resolution *resolution, int64_t delay)
{
	disconnect(resolution);
	resolution->wait = WAIT_RETRY;
	resolution->retry_at = clock_now() + delay;
	front_wake(resolution->front);
}

static void
back_off(struct mount_resolution *resolution)
{
	resolution->backoff = MIN(MAX(2 * resolution->backoff, MIN_BACKOFF), MAX_BACKOFF);
	retry(resolution, resolution->backoff);
}

static void
finish_with_handle(struct mount_resolution *resolution, const struct handle *handle)
{
	struct path_walk_result result = { .status = MNT3_OK };
	nfs_fh3 nas = handle_view(handle);
	nfsstat3 status = translate_handle(resolution->export, &nas, &result.handle);

	if (status == NFS3_OK) {
		resolution->export->mounted = true;
		finish(resolution, &result);
	} else if (status == NFS3ERR_JUKEBOX) {
		back_off(resolution);
	} else {
		fail(resolution, MNT3ERR_SERVERFAULT,
		     "its handle leaves no room to name the export");
	}
}

static void
record_mount(struct mount_resolution *resolution, const struct mounted_path *mounted)
{
	struct export *export = resolution->export;

	mounted_paths_put(export->mounts, mounted);
	mounted_paths_set_mount_points(export->mounts,
				       meta_find_export(resolution->front->service->meta, export),
				       meta_now());
}

static bool
is_normal(const char *path)
{
	char normal[PATH_SIZE];

	memcpy(normal, path, PATH_SIZE);
	return path_normalize(normal) && strcmp(normal, path) == 0;
}

static void
on_nodes_checked(void *context, enum node_check_result result)
{
	struct mount_resolution *resolution = context;
	struct mounted_path mounted = { .handle = resolution->path_handle,
					.by_lookup = resolution->by_lookup };
	const char *requested = resolution->requested_path, *walked = resolution->walked_path;

	if (result == NODES_STOPPED) {
		finish(resolution, NULL);
		return;
	}
	if (result == NODES_DIFFER) {
		refuse(resolution, MNT3ERR_ACCES,
		       "the NAS's nodes have different directories there; export it alike on all, "
		       "or give it an [export] of its own");
		return;
	}
	memcpy(mounted.path, is_normal(requested) ? requested : walked, PATH_SIZE);
	memcpy(mounted.real_path, is_normal(walked) ? walked : requested, PATH_SIZE);
	if (is_normal(mounted.path) && mounted.path[0] != '\0' && mounted.real_path[0] != '\0')
		record_mount(resolution, &mounted);
	finish_with_handle(resolution, &mounted.handle);
}

/* Gives out `path_handle`, which lies where the last walk has led. */
static void
check_nodes_and_finish(struct mount_resolution *resolution, bool by_lookup)
{
	resolution->by_lookup = by_lookup;
	resolution->wait = WAIT_STAGES;
	node_check_start(resolution->front, resolution->front_export, &resolution->path_handle,
			 &resolution->request.call.caller, on_nodes_checked, resolution);
}

/* The calls. */

static void
cache_export_list(struct front_export *front_export, const struct reply *reply)
{
	reply_clear(&front_export->export_list);
	front_export->export_list.results = reply->results;
	if (reply->record != NULL)
		reply_set_record(&front_export->export_list, buffer_hold(reply->record));
	front_export->export_list_at = clock_now();
}

static void
handle_mountd_failure(struct mount_resolution *resolution, const char *failure)
{
	if (resolution->options.nested_only) {
		cache_export_list(resolution->front_export, &(struct reply){ 0 });
		succeed(resolution);
		return;
	}
	if (clock_now() - resolution->started_at >= resolution->export->config->link_timeout)
		log_ratelimited("a mount of %s waits for the NAS's mountd: %s",
				ESCAPED(resolution->export->config->name), failure);
	resolution->failures++;
	back_off(resolution);
}

static void find_base(struct mount_resolution *resolution);

static void
on_mountd_reply(void *context, struct reply *reply, const char *failure)
{
	struct mount_resolution *resolution = context;

	if (resolution->next == find_base) {
		/* A list may be too long for us, and no path is mounted only for want of it. */
		if (reply != NULL)
			reply_move(&resolution->exports, reply);
		cache_export_list(resolution->front_export, &resolution->exports);
	} else if (reply == NULL) {
		handle_mountd_failure(resolution, failure);
		return;
	} else if ((resolution->status = mountd_status(reply)) == MNT3_OK) {
		resolution->handle = mountd_handle(reply);
	}
	resolution->next(resolution);
}

/* Writes the NAS's path for `rest` below `path`. Returns false if it is too long for MNT. */
static bool
format_nas_path(const struct mount_resolution *resolution, const char *path, const char *rest,
		char full_path[PATH_SIZE])
{
	const char *export_path = resolution->export->config->path;

	if (strcmp(export_path, "/") == 0 && (path[0] != '\0' || rest[0] != '\0'))
		export_path = "";
	return snprintf(full_path, PATH_SIZE, "%s%s%s%s%s", export_path, path[0] != '\0' ? "/" : "",
			path, rest[0] != '\0' ? "/" : "", rest) < PATH_SIZE;
}

static void
send_mnt(struct mount_resolution *resolution, const char *path, const char *rest,
	 resolve_step *next)
{
	char full_path[PATH_SIZE];

	if (!format_nas_path(resolution, path, rest, full_path)) {
		fail(resolution, MNT3ERR_NAMETOOLONG, "its path on the NAS is too long");
		return;
	}
	resolution->wait = WAIT_MOUNTD;
	resolution->next = next;
	mountd_mount(resolution->mountd, full_path);
}

/* Goes on with find_base(). */
static void
send_export(struct mount_resolution *resolution)
{
	reply_clear(&resolution->exports);
	resolution->wait = WAIT_MOUNTD;
	resolution->next = find_base;
	mountd_list_exports(resolution->mountd);
}

static void
on_nfs_reply(struct request *request, void *context)
{
	struct mount_resolution *resolution = context;

	resolution->front->pending_calls--;
	if (request->outcome != OUTCOME_REPLIED)
		finish(resolution, NULL);
	else if (reply_status(&request->reply) == NFS3ERR_JUKEBOX)
		back_off(resolution);
	else
		resolution->next(resolution);
}

/* Sends GETATTR or READDIRPLUS past the caches. The handle must last. */
static void
send_nfs(struct mount_resolution *resolution, unsigned proc, const struct handle *handle,
	 resolve_step *next)
{
	struct request *request = &resolution->request;

	reply_clear(&request->reply);
	request->xid = 0;
	request->bypass_cache = true;
	request->call.proc = &procs[proc];
	request->call.args.readdirplus = (READDIRPLUS3args){ .dir = handle_view(handle),
							     .dircount = LISTING_BYTES,
							     .maxcount = LISTING_BYTES };
	resolution->wait = WAIT_STAGES;
	resolution->next = next;
	resolution->front->pending_calls++;
	front_wake(resolution->front);
	request_submit(request, resolution->front_export->stages, on_nfs_reply, resolution);
}

/* From the last reply of NFS; or NULL. */
static const fattr3 *
last_attributes(struct mount_resolution *resolution)
{
	struct request *request = &resolution->request;

	return request_succeeded(request) ? reply_attributes(&request->reply, request->call.proc)
					  : NULL;
}

static void
on_walk_done(void *context, const struct path_walk_result *result)
{
	struct mount_resolution *resolution = context;

	if (result == NULL) {
		finish(resolution, NULL);
		return;
	}
	resolution->walk = *result;
	if (result->path == NULL ||
	    snprintf(resolution->walked_path, PATH_SIZE, "%s", result->path) >= PATH_SIZE)
		memcpy(resolution->walked_path, resolution->path, PATH_SIZE);
	resolution->next(resolution);
}

static void
start_walk(struct mount_resolution *resolution, resolve_step *next)
{
	const struct mounted_path *base = &resolution->base;

	resolution->wait = WAIT_STAGES;
	resolution->next = next;
	path_walk_start(
		resolution->front, resolution->front_export, resolution->path,
		&resolution->request.call.caller,
		(struct path_walk_options){ .mounted = base->path[0] != '\0' ? base : NULL },
		on_walk_done, resolution);
}

/* The steps, from the last to the first. */

static bool
walk_changed_path(const struct mount_resolution *resolution)
{
	return strcmp(resolution->walked_path, resolution->path) != 0;
}

static bool
walk_agrees(const struct mount_resolution *resolution)
{
	nfs_fh3 accepted = handle_view(&resolution->path_handle);

	return resolution->walk.status == MNT3_OK &&
	       handle_matches(&resolution->walk.handle, &accepted);
}

static void
mount_walked_path(struct mount_resolution *resolution)
{
	if (++resolution->rewrites > MAX_REWRITES) {
		fail(resolution, MNT3ERR_INVAL, "too many symbolic links");
		return;
	}
	memcpy(resolution->path, resolution->walked_path, PATH_SIZE);
	mount_path(resolution);
}

static void
handle_fallback_getattr(struct mount_resolution *resolution)
{
	const fattr3 *attributes = last_attributes(resolution);

	if (attributes == NULL || attributes->fsid != resolution->base_fsid)
		forward_refusal(resolution);
	else
		check_nodes_and_finish(resolution, resolution->base.path[0] == '\0');
}

/* The walk stands in for a mountd that mounts no subdirectories. */
static void
handle_fallback_walk(struct mount_resolution *resolution)
{
	if (resolution->walk.status != MNT3_OK) {
		refuse(resolution, resolution->walk.status, resolution->walk.errmsg);
	} else if (walk_changed_path(resolution)) {
		mount_walked_path(resolution);
	} else if (resolution->walk.type != NF3DIR) {
		refuse(resolution, MNT3ERR_NOTDIR, "it is not a directory");
	} else {
		resolution->path_handle = resolution->walk.handle;
		send_nfs(resolution, NFS3_GETATTR, &resolution->path_handle,
			 handle_fallback_getattr);
	}
}

static void
run_subdir_probe(struct mount_resolution *resolution)
{
	switch (subdir_probe_next(&resolution->probe, resolution->status)) {
	case SUBDIR_PROBE_SEND:
		send_mnt(resolution, resolution->base.path, resolution->probe.path,
			 run_subdir_probe);
		break;
	case SUBDIR_PROBE_SUPPORTED:
		forward_refusal(resolution);
		break;
	case SUBDIR_PROBE_UNSUPPORTED:
		start_walk(resolution, handle_fallback_walk);
		break;
	}
}

static void
handle_base_listing(struct mount_resolution *resolution)
{
	char export_path[PATH_SIZE];

	subdir_probe_init(&resolution->probe, path_below(resolution->path, resolution->base.path),
			  resolution->path_status);
	if (request_succeeded(&resolution->request) &&
	    format_nas_path(resolution, resolution->base.path, "", export_path))
		subdir_probe_add_listing(&resolution->probe,
					 &resolution->request.reply.results.listing, export_path,
					 &resolution->exports.results.exports);
	run_subdir_probe(resolution);
}

static void
handle_base_getattr(struct mount_resolution *resolution)
{
	const fattr3 *attributes = last_attributes(resolution);

	if (attributes == NULL) {
		forward_refusal(resolution);
		return;
	}
	resolution->base_fsid = attributes->fsid;
	send_nfs(resolution, NFS3_READDIRPLUS, &resolution->base.handle, handle_base_listing);
}

/* Where `path` in the conf file narrows the NAS's export, its mountd knows of no such limit. */
static bool
leaves_narrowed_export(const struct mount_resolution *resolution)
{
	const char *export_path = resolution->export->config->path;
	char listed[WIRE_MAX_STRING + 1];

	return resolution->walk.leaves_export &&
	       (!export_list_find(&resolution->exports.results.exports, export_path, listed) ||
		path_below(listed, export_path) == NULL);
}

/* For a handle that mountd has granted, and that LOOKUPs from the root do not lead to. */
static void
accept_unless_outside(struct mount_resolution *resolution)
{
	if (leaves_narrowed_export(resolution))
		refuse(resolution, MNT3ERR_ACCES, resolution->walk.errmsg);
	else
		check_nodes_and_finish(resolution, false);
}

static void
handle_base_mnt(struct mount_resolution *resolution)
{
	struct mounted_path *base = &resolution->base;
	bool accepted = resolution->status == MNT3_OK;

	base->handle = resolution->handle;
	if (accepted && base->path[0] != '\0')
		record_mount(resolution, base);
	if (resolution->options.nested_only && accepted)
		succeed(resolution);
	else if (resolution->options.nested_only)
		fail(resolution, resolution->status, "the NAS's mountd refuses its export");
	else if (resolution->path_status == MNT3_OK && accepted)
		start_walk(resolution, accept_unless_outside);
	else if (resolution->path_status == MNT3_OK)
		accept_unless_outside(resolution);
	else if (accepted)
		send_nfs(resolution, NFS3_GETATTR, &base->handle, handle_base_getattr);
	else
		forward_refusal(resolution);
}

/*
 * Returns the path of the NAS's export in which `path` lies. That is NULL if the list has none, or
 * if it lies above our root.
 */
static const char *
listed_base(const struct mount_resolution *resolution, const struct reply *list, const char *path,
	    char buffer[WIRE_MAX_STRING + 1])
{
	char full_path[PATH_SIZE];

	if (!format_nas_path(resolution, path, "", full_path) || !path_normalize(full_path) ||
	    !export_list_find(&list->results.exports, full_path, buffer))
		return NULL;
	return path_below(buffer, resolution->export->config->path);
}

static void
mount_base(struct mount_resolution *resolution, const char *path)
{
	snprintf(resolution->base.path, PATH_SIZE, "%s", path);
	memcpy(resolution->base.real_path, resolution->base.path, PATH_SIZE);
	send_mnt(resolution, resolution->base.path, "", handle_base_mnt);
}

/* Returns the nested export that a command must resolve for its path, or NULL. */
static const char *
unmounted_base(const struct mount_resolution *resolution, char buffer[WIRE_MAX_STRING + 1])
{
	const char *base = listed_base(resolution, &resolution->front_export->export_list,
				       resolution->requested_path, buffer);
	struct mounted_path mounted;

	if (base == NULL || base[0] == '\0' ||
	    (mounted_paths_find(resolution->export->mounts, resolution->requested_path, &mounted) &&
	     strlen(mounted.path) >= strlen(base)))
		return NULL;
	return base;
}

static void
find_base_for_command(struct mount_resolution *resolution)
{
	char buffer[WIRE_MAX_STRING + 1];
	const char *base = unmounted_base(resolution, buffer);

	if (base != NULL)
		mount_base(resolution, base);
	else
		succeed(resolution);
}

/* Symbolic links within a nested export show only to a walk from that export's root. */
static void
find_base_of_accepted(struct mount_resolution *resolution)
{
	char buffer[WIRE_MAX_STRING + 1];
	const char *base =
		listed_base(resolution, &resolution->exports, resolution->walked_path, buffer);

	if (base == NULL || base[0] == '\0' || strcmp(base, resolution->walked_path) == 0) {
		accept_unless_outside(resolution);
	} else {
		memcpy(resolution->path, resolution->walked_path, PATH_SIZE);
		mount_base(resolution, base);
	}
}

static void
find_base_of_refused(struct mount_resolution *resolution)
{
	char buffer[WIRE_MAX_STRING + 1];
	const char *base = listed_base(resolution, &resolution->exports, resolution->path, buffer);
	const char *rest = base != NULL ? path_below(resolution->path, base) : NULL;

	if (rest == NULL || rest[0] == '\0')
		forward_refusal(resolution);
	else
		mount_base(resolution, base);
}

static void
find_base(struct mount_resolution *resolution)
{
	if (resolution->options.nested_only)
		find_base_for_command(resolution);
	else if (resolution->path_status == MNT3_OK)
		find_base_of_accepted(resolution);
	else
		find_base_of_refused(resolution);
}

/* This walk only finds the handle's place, for the rules and the commands. */
static void
handle_locating_walk(struct mount_resolution *resolution)
{
	if (walk_agrees(resolution))
		check_nodes_and_finish(resolution, true);
	else
		send_export(resolution);
}

static void
handle_path_mnt(struct mount_resolution *resolution)
{
	resolution->path_status = resolution->status;
	resolution->path_handle = resolution->handle;
	if (resolution->status == MNT3_OK)
		start_walk(resolution, handle_locating_walk);
	else if (subdir_probe_is_needed(resolution->status) && resolution->path[0] != '\0')
		send_export(resolution);
	else
		forward_refusal(resolution);
}

static void
mount_path(struct mount_resolution *resolution)
{
	resolution->base = (struct mounted_path){ 0 };
	send_mnt(resolution, resolution->path, "", handle_path_mnt);
}

static void
continue_after_root(struct mount_resolution *resolution)
{
	resolution->export->root_refused = resolution->path_status != MNT3_OK;
	if (resolution->path[0] != '\0')
		mount_path(resolution);
	else if (resolution->path_status == MNT3_OK)
		finish_with_handle(resolution, &resolution->path_handle);
	else
		forward_refusal(resolution);
}

/*
 * The NAS has said something else of the root than the links last found. Returns true if the
 * resolution now waits for the monitor to check them, which may change the export's identity.
 */
static bool
recheck_links(struct mount_resolution *resolution)
{
	if (resolution->rechecks++ >= MAX_RECHECKS)
		return false;
	resolution->recheck_since = clock_now();
	retry(resolution, 0);
	return true;
}

static void
handle_root_getattr(struct mount_resolution *resolution)
{
	if (identity_has_attributes(&resolution->export->root, last_attributes(resolution)) ||
	    resolution->link->mount_refused || !recheck_links(resolution))
		continue_after_root(resolution);
}

/* 0 for a path that is not cached. */
static int64_t
ttl_at(const struct mount_resolution *resolution, const char *path)
{
	const struct service *service = resolution->front->service;
	const struct config_export *export = resolution->export->config;
	const struct config_rule *rule;
	char full_path[2 * PATH_SIZE];

	snprintf(full_path, sizeof(full_path), "/%s/%s", export->name, path);
	path_normalize(full_path + 1);
	rule = config_find_rule(service->config, (size_t)(resolution->export - service->exports),
				full_path);
	if (rule != NULL)
		return rule->cache ? rule->ttl : 0;
	return export->cache ? export->ttl : 0;
}

/*
 * Another file system may have the same root handle. Without a ttl, the client's next call on the
 * root can show that.
 */
static void
check_root_attributes(struct mount_resolution *resolution)
{
	struct meta_export *meta_export =
		meta_find_export(resolution->front->service->meta, resolution->export);
	nfs_fh3 root = handle_view(&resolution->path_handle);

	if (ttl_at(resolution, "") > 0) {
		send_nfs(resolution, NFS3_GETATTR, &resolution->path_handle, handle_root_getattr);
		return;
	}
	if (meta_export != NULL)
		metacache_revalidate(meta_export, &root, meta_now());
	continue_after_root(resolution);
}

static void
handle_root_mnt(struct mount_resolution *resolution)
{
	nfs_fh3 root = handle_view(&resolution->export->root.handle);
	bool accepted = resolution->status == MNT3_OK;
	bool as_expected = resolution->link->mount_refused
				   ? !accepted
				   : accepted && handle_matches(&resolution->handle, &root);

	resolution->path_status = resolution->status;
	resolution->path_handle = resolution->handle;
	if (!as_expected && recheck_links(resolution))
		return;
	if (accepted)
		check_root_attributes(resolution);
	else
		continue_after_root(resolution);
}

/* Takes turns among the links that are in the best state. Returns how many of those there are. */
static unsigned
choose_link(struct mount_resolution *resolution)
{
	const struct linkset *links = &resolution->export->links;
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
		if (use == best_use && link->checked_at >= resolution->recheck_since)
			best[found++] = link;
	}
	if (found > 0)
		resolution->link = best[resolution->failures % found];
	return found;
}

static bool
connect_to_mountd(struct mount_resolution *resolution)
{
	const struct config_export *config = resolution->export->config;
	struct mountd_options options = { config->mount_port, config->link_timeout,
					  MAX_MOUNTD_TIMEOUT };
	unsigned choices = choose_link(resolution);

	if (choices == 0)
		return false;
	/* A slow mountd gets twice the time once all have been tried. */
	if (choices > 1 || resolution->options.nested_only)
		options.reply_timeout =
			MIN(config->link_timeout << MIN(resolution->failures / choices, 8U),
			    MAX_MOUNTD_TIMEOUT);
	resolution->mountd = mountd_open(resolution->front->base, resolution->link, options,
					 on_mountd_reply, resolution);
	resolution->front_export->mountd_conns++;
	return true;
}

static void
start_command_attempt(struct mount_resolution *resolution)
{
	const struct front_export *front_export = resolution->front_export;
	bool has_list = front_export->export_list_at != 0 &&
			clock_now() - front_export->export_list_at < EXPORT_LIST_TTL;
	char buffer[WIRE_MAX_STRING + 1];

	if ((has_list && unmounted_base(resolution, buffer) == NULL) ||
	    !connect_to_mountd(resolution))
		succeed(resolution);
	else if (has_list)
		find_base_for_command(resolution);
	else
		send_export(resolution);
}

/* The path may have been exported since the links were last checked. */
static bool
link_check_is_pending(struct mount_resolution *resolution)
{
	const struct linkset *links = &resolution->export->links;
	int64_t now = clock_now();

	if (resolution->recheck_since == 0)
		resolution->recheck_since = now;
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->checked_at < resolution->recheck_since)
			return now - resolution->started_at < LINK_CHECK_TIMEOUT;
	return false;
}

/* Every mount asks for the root first, as that shows whether the export has changed. */
static void
start_attempt(struct mount_resolution *resolution)
{
	struct export *export = resolution->export;

	memcpy(resolution->path, resolution->requested_path, PATH_SIZE);
	resolution->base = (struct mounted_path){ 0 };
	resolution->rewrites = 0;
	/* This is repeated, as another worker may have stored an earlier time meanwhile. */
	if (export->links.check_after < resolution->recheck_since)
		export->links.check_after = resolution->recheck_since;
	if (resolution->front_export->mountd_conns >= MAX_MOUNTD_CONNS) {
		retry(resolution, 0);
	} else if (resolution->options.nested_only) {
		start_command_attempt(resolution);
	} else if (export->rejected) {
		if (link_check_is_pending(resolution))
			retry(resolution, 0);
		else
			fail(resolution, MNT3ERR_ACCES,
			     "all its links are rejected; see nfsplus-status");
	} else if (export->identified && connect_to_mountd(resolution)) {
		send_mnt(resolution, "", "", handle_root_mnt);
	} else {
		if (clock_now() - resolution->started_at >= export->config->link_timeout)
			log_ratelimited("a mount of %s waits for %s link; see nfsplus-status",
					ESCAPED(export->config->name),
					export->identified ? "a" : "its first");
		retry(resolution, 0);
	}
}

/* Under `ttl = forever`, mountd's last yes stands in while it is out of reach. */
static bool
find_earlier_mount(const struct mount_resolution *resolution, struct mounted_path *earlier)
{
	const struct export *export = resolution->export;

	if (resolution->options.nested_only || !export->identified || export->rejected ||
	    export->root_refused || resolution->rechecks > 0)
		return false;
	*earlier = (struct mounted_path){ .handle = export->root.handle };
	if (resolution->requested_path[0] != '\0')
		mounted_paths_find(export->mounts, resolution->requested_path, earlier);
	return strcmp(earlier->path, resolution->requested_path) == 0 &&
	       ttl_at(resolution, earlier->real_path) == CONFIG_FOREVER;
}

/* Those that wait make room, so that a dead export keeps no other from being mounted. */
static bool
drop_oldest_waiting(struct front *front)
{
	struct mount_resolution *resolution;

	TAILQ_FOREACH(resolution, &front->resolutions, entry) {
		if (resolution->wait == WAIT_RETRY) {
			finish(resolution, NULL);
			return true;
		}
	}
	return false;
}

void
mount_resolve_start(struct front *front, struct front_export *front_export, const char *path,
		    const struct credential *caller, struct mount_resolve_options options,
		    path_walk_callback *done, void *context)
{
	struct mount_resolution *resolution;

	if (front->resolution_count >= MAX_RESOLUTIONS && !drop_oldest_waiting(front)) {
		done(context, NULL);
		return;
	}
	resolution = NEW(struct mount_resolution);
	resolution->front = front;
	resolution->front_export = front_export;
	resolution->export = front_export->export;
	resolution->options = options;
	resolution->done = done;
	resolution->context = context;
	resolution->started_at = clock_now();
	resolution->request.call.caller = *caller;
	snprintf(resolution->requested_path, PATH_SIZE, "%s", path);
	TAILQ_INSERT_TAIL(&front->resolutions, resolution, entry);
	front->resolution_count++;
	front_wake(front);
	start_attempt(resolution);
}

static void
poll_resolution(struct mount_resolution *resolution, int64_t now)
{
	int64_t waited = now - resolution->started_at;
	struct mounted_path earlier;

	if (waited >= RESOLVE_TIMEOUT || !resolution->options.is_wanted(resolution->context))
		finish(resolution, NULL);
	else if (waited >= resolution->export->config->link_timeout &&
		 (resolution->wait == WAIT_RETRY || resolution->next == handle_root_mnt) &&
		 find_earlier_mount(resolution, &earlier))
		finish_with_handle(resolution, &earlier.handle);
	else if (resolution->wait == WAIT_RETRY && now >= resolution->retry_at)
		start_attempt(resolution);
}

void
mount_resolve_tick(struct front *front, int64_t now)
{
	for (struct mount_resolution *resolution = TAILQ_FIRST(&front->resolutions), *next;
	     resolution != NULL; resolution = next) {
		next = TAILQ_NEXT(resolution, entry);
		if (resolution->wait != WAIT_STAGES)
			poll_resolution(resolution, now);
	}
}

void
mount_resolve_cancel_all(struct front *front)
{
	for (struct mount_resolution *resolution = TAILQ_FIRST(&front->resolutions), *next;
	     resolution != NULL; resolution = next) {
		next = TAILQ_NEXT(resolution, entry);
		if (resolution->wait != WAIT_STAGES)
			finish(resolution, NULL);
	}
}
