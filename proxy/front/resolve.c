#include "proxy/front/resolve.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/front/node_check.h"
#include "proxy/front/subdirectories.h"
#include "proxy/front/translate.h"
#include "proxy/link/mountd.h"
#include "proxy/meta/meta.h"

#define MAX_RESOLUTIONS 256
#define MAX_CONNECTIONS 8 /* of a worker, to one export's mountd */

/* mount.nfs has given up and asked anew long before. */
#define MAX_WAIT (10 * MINUTE)

#define FIRST_BACK_OFF (50 * MILLISECOND)
#define MAX_BACK_OFF SECOND
#define MAX_PATIENCE MINUTE
#define MAX_WAIT_FOR_CHECK SECOND

/* If the links have been checked this often and mountd still disagrees with them, it is believed.
 */
#define MAX_RECHECKS 3

/* A walk leaves no symbolic link in a path, so more are needed only if the path is changing. */
#define MAX_REWRITES 4

#define LISTING_BYTES 8192

/* For which commands share one answer to EXPORT, or one failure. */
#define EXPORT_LIST_LIFE (2 * SECOND)

#define PATH_SIZE (CONFIG_MAX_PATH + 1)

struct resolution;
typedef void step(struct resolution *resolution);

enum wait {
	WAIT_RETRY,
	WAIT_MOUNTD,
	WAIT_STAGES, /* or for a walk */
};

/* Its paths are relative to the export's root. Each step sends one call and names the next step. */
struct resolution {
	TAILQ_ENTRY(resolution) entry;
	struct front *front;
	struct gate *gate;
	struct export *export;
	struct resolve_options options;
	walk_callback *done;
	void *context;
	char asked[PATH_SIZE];

	enum wait wait;
	step *next;
	int64_t started_at, retry_at, back_off;
	int64_t doubted_at; /* only links that were checked since then will do */
	unsigned failures, rechecks, rewrites;
	struct link *link;
	struct mountd *mountd; /* or NULL */
	struct request request;

	/* What the last MNT and the last walk gave. */
	mountstat3 status;
	struct handle handle;
	struct walk_result walk;
	char walked_path[PATH_SIZE];

	char path[PATH_SIZE]; /* as asked, or as a walk has rewritten it */
	mountstat3 path_status;
	struct handle path_handle;
	bool by_lookup;       /* LOOKUPs from the root lead to that handle too */
	struct reply exports; /* to EXPORT; empty if there is no list */
	struct mounted base;  /* the NAS's export in which `path` lies */
	uint64_t base_fsid;
	struct subdirectory_test test;
};

static void begin(struct resolution *resolution);
static void ask_for_path(struct resolution *resolution);

static void
disconnect(struct resolution *resolution)
{
	if (resolution->mountd == NULL)
		return;
	mountd_close(resolution->mountd);
	resolution->mountd = NULL;
	resolution->gate->mountd_connections--;
}

static void
finish(struct resolution *resolution, const struct walk_result *result)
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
succeed(struct resolution *resolution)
{
	finish(resolution, &(struct walk_result){ .status = MNT3_OK });
}

static void
fail(struct resolution *resolution, mountstat3 status, const char *cause)
{
	finish(resolution, &(struct walk_result){ .status = status, .cause = cause });
}

static void
refuse(struct resolution *resolution, mountstat3 status, const char *cause)
{
	mounted_paths_remove(resolution->export->mounts, resolution->asked);
	fail(resolution, status, cause);
}

static void
pass_refusal_on(struct resolution *resolution)
{
	refuse(resolution, resolution->path_status,
	       resolution->path_status == MNT3ERR_NOENT ? "the NAS's mountd finds no such directory"
							: "the NAS's mountd refuses it");
}

/* Begins again after the delay. */
static void
retry(struct resolution *resolution, int64_t delay)
{
	disconnect(resolution);
	resolution->wait = WAIT_RETRY;
	resolution->retry_at = clock_now() + delay;
	front_wake(resolution->front);
}

static void
back_off(struct resolution *resolution)
{
	resolution->back_off = MIN(MAX(2 * resolution->back_off, FIRST_BACK_OFF), MAX_BACK_OFF);
	retry(resolution, resolution->back_off);
}

static void
give_handle(struct resolution *resolution, const struct handle *handle)
{
	struct walk_result result = { .status = MNT3_OK };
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
record(struct resolution *resolution, const struct mounted *mounted)
{
	struct export *export = resolution->export;

	mounted_paths_put(export->mounts, mounted);
	mounted_paths_place(export->mounts, meta_volume(resolution->front->service->meta, export),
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
	struct resolution *resolution = context;
	struct mounted mounted = { .handle = resolution->path_handle,
				   .by_lookup = resolution->by_lookup };
	const char *asked = resolution->asked, *walked = resolution->walked_path;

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
	memcpy(mounted.path, is_normal(asked) ? asked : walked, PATH_SIZE);
	memcpy(mounted.real_path, is_normal(walked) ? walked : asked, PATH_SIZE);
	if (is_normal(mounted.path) && mounted.path[0] != '\0' && mounted.real_path[0] != '\0')
		record(resolution, &mounted);
	give_handle(resolution, &mounted.handle);
}

/* Gives out `path_handle`, which lies where the last walk has led. */
static void
grant(struct resolution *resolution, bool by_lookup)
{
	resolution->by_lookup = by_lookup;
	resolution->wait = WAIT_STAGES;
	node_check_start(resolution->front, resolution->gate, &resolution->path_handle,
			 &resolution->request.call.caller, on_nodes_checked, resolution);
}

/* The calls. */

static void
keep_export_list(struct gate *gate, const struct reply *reply)
{
	reply_clear(&gate->export_list);
	gate->export_list.results = reply->results;
	if (reply->record != NULL)
		reply_set_record(&gate->export_list, buffer_hold(reply->record));
	gate->export_list_at = clock_now();
}

static void
take_failure(struct resolution *resolution, const char *failure)
{
	if (resolution->options.nested_only) {
		keep_export_list(resolution->gate, &(struct reply){ 0 });
		succeed(resolution);
		return;
	}
	if (clock_now() - resolution->started_at >= resolution->export->config->link_timeout)
		log_rarely("a mount of %s waits for the NAS's mountd: %s",
			   ESCAPED(resolution->export->config->name), failure);
	resolution->failures++;
	back_off(resolution);
}

static void find_base(struct resolution *resolution);

static void
on_mountd_reply(void *context, struct reply *reply, const char *failure)
{
	struct resolution *resolution = context;

	if (resolution->next == find_base) {
		/* A list may be too long for us, and no path is mounted only for want of it. */
		if (reply != NULL)
			reply_move(&resolution->exports, reply);
		keep_export_list(resolution->gate, &resolution->exports);
	} else if (reply == NULL) {
		take_failure(resolution, failure);
		return;
	} else if ((resolution->status = mountd_status(reply)) == MNT3_OK) {
		resolution->handle = mountd_handle(reply);
	}
	resolution->next(resolution);
}

/* Writes the NAS's path for `rest` below `path`. Returns false if it is too long for MNT. */
static bool
format_nas_path(const struct resolution *resolution, const char *path, const char *rest,
		char whole[PATH_SIZE])
{
	const char *top = resolution->export->config->path;

	if (strcmp(top, "/") == 0 && (path[0] != '\0' || rest[0] != '\0'))
		top = "";
	return snprintf(whole, PATH_SIZE, "%s%s%s%s%s", top, path[0] != '\0' ? "/" : "", path,
			rest[0] != '\0' ? "/" : "", rest) < PATH_SIZE;
}

static void
send_mnt(struct resolution *resolution, const char *path, const char *rest, step *next)
{
	char whole[PATH_SIZE];

	if (!format_nas_path(resolution, path, rest, whole)) {
		fail(resolution, MNT3ERR_NAMETOOLONG, "its path on the NAS is too long");
		return;
	}
	resolution->wait = WAIT_MOUNTD;
	resolution->next = next;
	mountd_mount(resolution->mountd, whole);
}

/* Goes on with find_base(). */
static void
send_export(struct resolution *resolution)
{
	reply_clear(&resolution->exports);
	resolution->wait = WAIT_MOUNTD;
	resolution->next = find_base;
	mountd_list_exports(resolution->mountd);
}

static void
on_nfs_reply(struct request *request, void *context)
{
	struct resolution *resolution = context;

	resolution->front->calls--;
	if (request->outcome != OUTCOME_REPLIED)
		finish(resolution, NULL);
	else if (reply_status(&request->reply) == NFS3ERR_JUKEBOX)
		back_off(resolution);
	else
		resolution->next(resolution);
}

/* Sends GETATTR or READDIRPLUS past the caches. The handle must last. */
static void
send_nfs(struct resolution *resolution, unsigned proc, const struct handle *handle, step *next)
{
	struct request *request = &resolution->request;

	reply_clear(&request->reply);
	request->xid = 0;
	request->fresh = true;
	request->call.proc = &procs[proc];
	request->call.args.readdirplus = (READDIRPLUS3args){ .dir = handle_view(handle),
							     .dircount = LISTING_BYTES,
							     .maxcount = LISTING_BYTES };
	resolution->wait = WAIT_STAGES;
	resolution->next = next;
	resolution->front->calls++;
	front_wake(resolution->front);
	request_pass(request, resolution->gate->stages, on_nfs_reply, resolution);
}

/* From the last reply of NFS; or NULL. */
static const fattr3 *
attributes_of(struct resolution *resolution)
{
	struct request *request = &resolution->request;

	return request_succeeded(request) ? reply_attributes(&request->reply, request->call.proc)
					  : NULL;
}

static void
on_walked(void *context, const struct walk_result *result)
{
	struct resolution *resolution = context;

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
send_walk(struct resolution *resolution, step *next)
{
	const struct mounted *base = &resolution->base;

	resolution->wait = WAIT_STAGES;
	resolution->next = next;
	walk_start(resolution->front, resolution->gate, resolution->path,
		   &resolution->request.call.caller,
		   (struct walk_options){ .mounted = base->path[0] != '\0' ? base : NULL },
		   on_walked, resolution);
}

/* The steps, from the last to the first. */

static bool
walk_has_rewritten(const struct resolution *resolution)
{
	return strcmp(resolution->walked_path, resolution->path) != 0;
}

static bool
walk_agrees(const struct resolution *resolution)
{
	nfs_fh3 granted = handle_view(&resolution->path_handle);

	return resolution->walk.status == MNT3_OK && handle_is(&resolution->walk.handle, &granted);
}

static void
ask_for_walked_path(struct resolution *resolution)
{
	if (++resolution->rewrites > MAX_REWRITES) {
		fail(resolution, MNT3ERR_INVAL, "too many symbolic links");
		return;
	}
	memcpy(resolution->path, resolution->walked_path, PATH_SIZE);
	ask_for_path(resolution);
}

static void
check_file_system(struct resolution *resolution)
{
	const fattr3 *attributes = attributes_of(resolution);

	if (attributes == NULL || attributes->fsid != resolution->base_fsid)
		pass_refusal_on(resolution);
	else
		grant(resolution, resolution->base.path[0] == '\0');
}

/* The walk stands in for a mountd that mounts no subdirectories. */
static void
take_substitute_walk(struct resolution *resolution)
{
	if (resolution->walk.status != MNT3_OK) {
		refuse(resolution, resolution->walk.status, resolution->walk.cause);
	} else if (walk_has_rewritten(resolution)) {
		ask_for_walked_path(resolution);
	} else if (resolution->walk.type != NF3DIR) {
		refuse(resolution, MNT3ERR_NOTDIR, "it is not a directory");
	} else {
		resolution->path_handle = resolution->walk.handle;
		send_nfs(resolution, NFS3_GETATTR, &resolution->path_handle, check_file_system);
	}
}

static void
test_subdirectories(struct resolution *resolution)
{
	switch (subdirectory_test_next(&resolution->test, resolution->status)) {
	case SUBDIRECTORIES_ASK:
		send_mnt(resolution, resolution->base.path, resolution->test.question,
			 test_subdirectories);
		break;
	case SUBDIRECTORIES_MOUNTED:
		pass_refusal_on(resolution);
		break;
	case SUBDIRECTORIES_NEVER_MOUNTED:
		send_walk(resolution, take_substitute_walk);
		break;
	}
}

static void
take_base_listing(struct resolution *resolution)
{
	char top[PATH_SIZE];

	subdirectory_test_init(&resolution->test,
			       path_below(resolution->path, resolution->base.path),
			       resolution->path_status);
	if (request_succeeded(&resolution->request) &&
	    format_nas_path(resolution, resolution->base.path, "", top))
		subdirectory_test_add_listing(&resolution->test,
					      &resolution->request.reply.results.listing, top,
					      &resolution->exports.results.exports);
	test_subdirectories(resolution);
}

static void
take_base_attributes(struct resolution *resolution)
{
	const fattr3 *attributes = attributes_of(resolution);

	if (attributes == NULL) {
		pass_refusal_on(resolution);
		return;
	}
	resolution->base_fsid = attributes->fsid;
	send_nfs(resolution, NFS3_READDIRPLUS, &resolution->base.handle, take_base_listing);
}

/* Where `path` in the conf file narrows the NAS's export, its mountd knows of no such limit. */
static bool
leaves_narrowed_export(const struct resolution *resolution)
{
	const char *top = resolution->export->config->path;
	char listed[WIRE_MAX_STRING + 1];

	return resolution->walk.leads_out &&
	       (!export_list_find(&resolution->exports.results.exports, top, listed) ||
		path_below(listed, top) == NULL);
}

/* For a handle that mountd has granted, and that LOOKUPs from the root do not lead to. */
static void
grant_unless_outside(struct resolution *resolution)
{
	if (leaves_narrowed_export(resolution))
		refuse(resolution, MNT3ERR_ACCES, resolution->walk.cause);
	else
		grant(resolution, false);
}

static void
take_base(struct resolution *resolution)
{
	struct mounted *base = &resolution->base;
	bool granted = resolution->status == MNT3_OK;

	base->handle = resolution->handle;
	if (granted && base->path[0] != '\0')
		record(resolution, base);
	if (resolution->options.nested_only && granted)
		succeed(resolution);
	else if (resolution->options.nested_only)
		fail(resolution, resolution->status, "the NAS's mountd refuses its export");
	else if (resolution->path_status == MNT3_OK && granted)
		send_walk(resolution, grant_unless_outside);
	else if (resolution->path_status == MNT3_OK)
		grant_unless_outside(resolution);
	else if (granted)
		send_nfs(resolution, NFS3_GETATTR, &base->handle, take_base_attributes);
	else
		pass_refusal_on(resolution);
}

/*
 * Returns the path of the NAS's export in which `path` lies. That is NULL if the list has none, or
 * if it lies above our root.
 */
static const char *
listed_base(const struct resolution *resolution, const struct reply *list, const char *path,
	    char room[WIRE_MAX_STRING + 1])
{
	char whole[PATH_SIZE];

	if (!format_nas_path(resolution, path, "", whole) || !path_normalize(whole) ||
	    !export_list_find(&list->results.exports, whole, room))
		return NULL;
	return path_below(room, resolution->export->config->path);
}

static void
ask_for_base(struct resolution *resolution, const char *path)
{
	snprintf(resolution->base.path, PATH_SIZE, "%s", path);
	memcpy(resolution->base.real_path, resolution->base.path, PATH_SIZE);
	send_mnt(resolution, resolution->base.path, "", take_base);
}

/* Returns the nested export that a command must resolve for its path, or NULL. */
static const char *
unmounted_base(const struct resolution *resolution, char room[WIRE_MAX_STRING + 1])
{
	const char *base =
		listed_base(resolution, &resolution->gate->export_list, resolution->asked, room);
	struct mounted mounted;

	if (base == NULL || base[0] == '\0' ||
	    (mounted_paths_find(resolution->export->mounts, resolution->asked, &mounted) &&
	     strlen(mounted.path) >= strlen(base)))
		return NULL;
	return base;
}

static void
find_base_for_command(struct resolution *resolution)
{
	char room[WIRE_MAX_STRING + 1];
	const char *base = unmounted_base(resolution, room);

	if (base != NULL)
		ask_for_base(resolution, base);
	else
		succeed(resolution);
}

/* Symbolic links within a nested export show only to a walk from that export's root. */
static void
find_base_of_granted(struct resolution *resolution)
{
	char room[WIRE_MAX_STRING + 1];
	const char *base =
		listed_base(resolution, &resolution->exports, resolution->walked_path, room);

	if (base == NULL || base[0] == '\0' || strcmp(base, resolution->walked_path) == 0) {
		grant_unless_outside(resolution);
	} else {
		memcpy(resolution->path, resolution->walked_path, PATH_SIZE);
		ask_for_base(resolution, base);
	}
}

static void
find_base_of_refused(struct resolution *resolution)
{
	char room[WIRE_MAX_STRING + 1];
	const char *base = listed_base(resolution, &resolution->exports, resolution->path, room);
	const char *rest = base != NULL ? path_below(resolution->path, base) : NULL;

	if (rest == NULL || rest[0] == '\0')
		pass_refusal_on(resolution);
	else
		ask_for_base(resolution, base);
}

static void
find_base(struct resolution *resolution)
{
	if (resolution->options.nested_only)
		find_base_for_command(resolution);
	else if (resolution->path_status == MNT3_OK)
		find_base_of_granted(resolution);
	else
		find_base_of_refused(resolution);
}

/* This walk only finds the handle's place, for the rules and the commands. */
static void
take_placing_walk(struct resolution *resolution)
{
	if (walk_agrees(resolution))
		grant(resolution, true);
	else
		send_export(resolution);
}

static void
take_path(struct resolution *resolution)
{
	resolution->path_status = resolution->status;
	resolution->path_handle = resolution->handle;
	if (resolution->status == MNT3_OK)
		send_walk(resolution, take_placing_walk);
	else if (subdirectory_refusal_is_ambiguous(resolution->status) &&
		 resolution->path[0] != '\0')
		send_export(resolution);
	else
		pass_refusal_on(resolution);
}

static void
ask_for_path(struct resolution *resolution)
{
	resolution->base = (struct mounted){ 0 };
	send_mnt(resolution, resolution->path, "", take_path);
}

static void
leave_root(struct resolution *resolution)
{
	resolution->export->root_refused = resolution->path_status != MNT3_OK;
	if (resolution->path[0] != '\0')
		ask_for_path(resolution);
	else if (resolution->path_status == MNT3_OK)
		give_handle(resolution, &resolution->path_handle);
	else
		pass_refusal_on(resolution);
}

/*
 * The NAS has said something else of the root than the links last found. Returns true if the
 * resolution now waits for the monitor to check them, which may change the export's identity.
 */
static bool
recheck_links(struct resolution *resolution)
{
	if (resolution->rechecks++ >= MAX_RECHECKS)
		return false;
	resolution->doubted_at = clock_now();
	retry(resolution, 0);
	return true;
}

static void
take_root_attributes(struct resolution *resolution)
{
	if (identity_has_attributes(&resolution->export->root, attributes_of(resolution)) ||
	    resolution->link->refuses_root || !recheck_links(resolution))
		leave_root(resolution);
}

/* 0 for a path that is not cached. */
static int64_t
ttl_at(const struct resolution *resolution, const char *path)
{
	const struct service *service = resolution->front->service;
	const struct config_export *export = resolution->export->config;
	const struct config_rule *rule;
	char whole[2 * PATH_SIZE];

	snprintf(whole, sizeof(whole), "/%s/%s", export->name, path);
	path_normalize(whole + 1);
	rule = config_rule_at(service->config, (size_t)(resolution->export - service->exports),
			      whole);
	if (rule != NULL)
		return rule->cache ? rule->ttl : 0;
	return export->cache ? export->ttl : 0;
}

/*
 * Another file system may have the same root handle. Without a ttl, the client's next call on the
 * root can show that.
 */
static void
check_root_attributes(struct resolution *resolution)
{
	struct volume *volume = meta_volume(resolution->front->service->meta, resolution->export);
	nfs_fh3 root = handle_view(&resolution->path_handle);

	if (ttl_at(resolution, "") > 0) {
		send_nfs(resolution, NFS3_GETATTR, &resolution->path_handle, take_root_attributes);
		return;
	}
	if (volume != NULL)
		metacache_recheck(volume, &root, meta_now());
	leave_root(resolution);
}

static void
take_root(struct resolution *resolution)
{
	nfs_fh3 root = handle_view(&resolution->export->root.handle);
	bool granted = resolution->status == MNT3_OK;
	bool as_known = resolution->link->refuses_root
				? !granted
				: granted && handle_is(&resolution->handle, &root);

	resolution->path_status = resolution->status;
	resolution->path_handle = resolution->handle;
	if (!as_known && recheck_links(resolution))
		return;
	if (granted)
		check_root_attributes(resolution);
	else
		leave_root(resolution);
}

/* Takes turns among the links that are in the best state. Returns how many of those there are. */
static unsigned
choose_link(struct resolution *resolution)
{
	const struct linkset *links = &resolution->export->links;
	struct link *best[CONFIG_MAX_LINKS];
	enum link_use best_use = USE_LAST_RESORT;
	unsigned found = 0;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		struct link *link = links->links[i];
		enum link_use use = link->use;

		if (use > best_use) {
			best_use = use;
			found = 0;
		}
		if (use == best_use && link->checked_at >= resolution->doubted_at)
			best[found++] = link;
	}
	if (found > 0)
		resolution->link = best[resolution->failures % found];
	return found;
}

static bool
connect_to_mountd(struct resolution *resolution)
{
	const struct config_export *config = resolution->export->config;
	struct mountd_options options = { config->mount_port, config->link_timeout, MAX_PATIENCE };
	unsigned choices = choose_link(resolution);

	if (choices == 0)
		return false;
	/* A slow mountd gets twice the time once all have been tried. */
	if (choices > 1 || resolution->options.nested_only)
		options.patience =
			MIN(config->link_timeout << MIN(resolution->failures / choices, 8U),
			    MAX_PATIENCE);
	resolution->mountd = mountd_open(resolution->front->base, resolution->link, options,
					 on_mountd_reply, resolution);
	resolution->gate->mountd_connections++;
	return true;
}

static void
begin_for_command(struct resolution *resolution)
{
	const struct gate *gate = resolution->gate;
	bool has_list =
		gate->export_list_at != 0 && clock_now() - gate->export_list_at < EXPORT_LIST_LIFE;
	char room[WIRE_MAX_STRING + 1];

	if ((has_list && unmounted_base(resolution, room) == NULL) ||
	    !connect_to_mountd(resolution))
		succeed(resolution);
	else if (has_list)
		find_base_for_command(resolution);
	else
		send_export(resolution);
}

/* The path may have been exported since the links were last checked. */
static bool
awaits_check_of_links(struct resolution *resolution)
{
	const struct linkset *links = &resolution->export->links;
	int64_t now = clock_now();

	if (resolution->doubted_at == 0)
		resolution->doubted_at = now;
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->checked_at < resolution->doubted_at)
			return now - resolution->started_at < MAX_WAIT_FOR_CHECK;
	return false;
}

/* Every mount asks for the root first, as that shows whether the export has changed. */
static void
begin(struct resolution *resolution)
{
	struct export *export = resolution->export;

	memcpy(resolution->path, resolution->asked, PATH_SIZE);
	resolution->base = (struct mounted){ 0 };
	resolution->rewrites = 0;
	/* This is repeated, as another worker may have stored an earlier time meanwhile. */
	if (export->links.check_after < resolution->doubted_at)
		export->links.check_after = resolution->doubted_at;
	if (resolution->gate->mountd_connections >= MAX_CONNECTIONS) {
		retry(resolution, 0);
	} else if (resolution->options.nested_only) {
		begin_for_command(resolution);
	} else if (export->rejected) {
		if (awaits_check_of_links(resolution))
			retry(resolution, 0);
		else
			fail(resolution, MNT3ERR_ACCES,
			     "all its links are rejected; see nfsplus-status");
	} else if (export->identified && connect_to_mountd(resolution)) {
		send_mnt(resolution, "", "", take_root);
	} else {
		if (clock_now() - resolution->started_at >= export->config->link_timeout)
			log_rarely("a mount of %s waits for %s link; see nfsplus-status",
				   ESCAPED(export->config->name),
				   export->identified ? "a" : "its first");
		retry(resolution, 0);
	}
}

/* Under `ttl = forever`, mountd's last yes stands in while it is out of reach. */
static bool
find_earlier_grant(const struct resolution *resolution, struct mounted *earlier)
{
	const struct export *export = resolution->export;

	if (resolution->options.nested_only || !export->identified || export->rejected ||
	    export->root_refused || resolution->rechecks > 0)
		return false;
	*earlier = (struct mounted){ .handle = export->root.handle };
	if (resolution->asked[0] != '\0')
		mounted_paths_find(export->mounts, resolution->asked, earlier);
	return strcmp(earlier->path, resolution->asked) == 0 &&
	       ttl_at(resolution, earlier->real_path) == CONFIG_FOREVER;
}

/* Those that wait make room, so that a dead export keeps no other from being mounted. */
static bool
make_room(struct front *front)
{
	struct resolution *resolution;

	TAILQ_FOREACH(resolution, &front->resolutions, entry) {
		if (resolution->wait == WAIT_RETRY) {
			finish(resolution, NULL);
			return true;
		}
	}
	return false;
}

void
resolve_start(struct front *front, struct gate *gate, const char *path,
	      const struct credential *caller, struct resolve_options options, walk_callback *done,
	      void *context)
{
	struct resolution *resolution;

	if (front->resolution_count >= MAX_RESOLUTIONS && !make_room(front)) {
		done(context, NULL);
		return;
	}
	resolution = NEW(struct resolution);
	resolution->front = front;
	resolution->gate = gate;
	resolution->export = gate->export;
	resolution->options = options;
	resolution->done = done;
	resolution->context = context;
	resolution->started_at = clock_now();
	resolution->request.call.caller = *caller;
	snprintf(resolution->asked, PATH_SIZE, "%s", path);
	TAILQ_INSERT_TAIL(&front->resolutions, resolution, entry);
	front->resolution_count++;
	front_wake(front);
	begin(resolution);
}

static void
tend(struct resolution *resolution, int64_t now)
{
	int64_t waited = now - resolution->started_at;
	struct mounted earlier;

	if (waited >= MAX_WAIT || !resolution->options.is_wanted(resolution->context))
		finish(resolution, NULL);
	else if (waited >= resolution->export->config->link_timeout &&
		 (resolution->wait == WAIT_RETRY || resolution->next == take_root) &&
		 find_earlier_grant(resolution, &earlier))
		give_handle(resolution, &earlier.handle);
	else if (resolution->wait == WAIT_RETRY && now >= resolution->retry_at)
		begin(resolution);
}

void
resolutions_tick(struct front *front, int64_t now)
{
	for (struct resolution *resolution = TAILQ_FIRST(&front->resolutions), *next;
	     resolution != NULL; resolution = next) {
		next = TAILQ_NEXT(resolution, entry);
		if (resolution->wait != WAIT_STAGES)
			tend(resolution, now);
	}
}

void
resolutions_cancel(struct front *front)
{
	for (struct resolution *resolution = TAILQ_FIRST(&front->resolutions), *next;
	     resolution != NULL; resolution = next) {
		next = TAILQ_NEXT(resolution, entry);
		if (resolution->wait != WAIT_STAGES)
			finish(resolution, NULL);
	}
}
