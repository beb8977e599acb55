#include "proxy/front/path_walk.h"

#include <stdlib.h>
#include <string.h>

#include "metacache/dirtree.h"
#include "nfs/path.h"
#include "proxy/front/mount_resolve.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* Beyond this many walks on a worker, path_walk_start() drops those that cannot make progress. */
#define MAX_WALKS 256

/* A walk waits this long for the export's first link, or for the NAS to stop answering JUKEBOX. */
#define WALK_TIMEOUT (10 * MINUTE)

struct path_walk {
	TAILQ_ENTRY(path_walk) entry; /* in waiting_walks, while the walk waits */
	struct front *front;
	struct front_export *front_export;
	struct path_walk_options options;
	struct mounted_path mounted; /* a copy of *options.mounted, or of a mounted path */
	bool asked_mountd;           /* for the export that contains `path` as it is now */
	bool remounted;              /* after `mounted` was stale */
	path_walk_callback *done;
	void *context;
	int64_t started_at;
	struct request request;
	bool submitting; /* inside request_submit(), with no reply yet */

	char path[2 * WIRE_MAX_STRING];
	size_t walked;         /* bytes of `path` that lead to `current`, with the slash */
	struct handle current; /* the NAS's handle */
	ftype3 type;           /* of `current` */
	struct handle child;
	char name[2 * WIRE_MAX_STRING]; /* the next component of `path`, whose handle is `child` */
	unsigned links_followed;
};

static void
finish(struct path_walk *walk, const struct path_walk_result *result)
{
	walk->done(walk->context, result);
	walk->front->walk_count--;
	request_clear(&walk->request);
	free(walk);
}

static void
fail(struct path_walk *walk, mountstat3 status, const char *errmsg)
{
	finish(walk, &(struct path_walk_result){
			     .status = status, .errmsg = errmsg, .path = walk->path });
}

static void
fail_outside(struct path_walk *walk)
{
	finish(walk,
	       &(struct path_walk_result){ .status = MNT3ERR_ACCES,
					   .errmsg = "a symbolic link leads out of the export",
					   .leaves_export = true });
}

static void
retry_on_tick(struct path_walk *walk)
{
	TAILQ_INSERT_TAIL(&walk->front->waiting_walks, walk, entry);
	front_wake(walk->front);
}

/* The NAS may have replaced an export that the walk took from the mounted paths. */
static bool
forget_stale_start(struct path_walk *walk)
{
	if (walk->options.mounted != NULL || walk->mounted.path[0] == '\0' || walk->walked != 0 ||
	    walk->remounted)
		return false;
	walk->remounted = true;
	mounted_paths_remove(walk->front_export->export->mounts, walk->mounted.path);
	return true;
}

/* Returns true for NFS3_OK. Otherwise this ends the walk, or retries it after JUKEBOX. */
static bool
check_status(struct path_walk *walk)
{
	nfsstat3 status = reply_status(&walk->request.reply);

	walk->front->pending_calls--;
	if (walk->request.outcome != OUTCOME_REPLIED) {
		finish(walk, NULL);
		return false;
	}
	if (status == NFS3ERR_STALE && forget_stale_start(walk)) {
		retry_on_tick(walk);
		return false;
	}
	switch (status) {
	case NFS3_OK:
		return true;
	case NFS3ERR_JUKEBOX:
		retry_on_tick(walk);
		break;
	case NFS3ERR_PERM:
	case NFS3ERR_NOENT:
	case NFS3ERR_ACCES:
	case NFS3ERR_NOTDIR:
	case NFS3ERR_NAMETOOLONG:
		/* MOUNT uses the same numbers for these errors. */
		fail(walk, (mountstat3)status, nfsstat3_to_str(status));
		break;
	default:
		finish(walk, &(struct path_walk_result){ .status = MNT3ERR_IO,
							 .errmsg = nfsstat3_to_str(status),
							 .stale = status == NFS3ERR_STALE &&
								  walk->walked == 0 });
	}
	return false;
}

static void
prepare_call(struct path_walk *walk, unsigned proc, const struct handle *handle)
{
	struct request *request = &walk->request;

	request_reset(request);
	request->bypass_cache = walk->options.bypass_cache;
	request->call.proc = &procs[proc];
	request->call.args.name = (diropargs3){ handle_view(handle), walk->name };
}

/* Replaces the link in walk->path with `target`. Returns false if that leaves the export. */
static bool
expand_symlink(struct path_walk *walk, char *target)
{
	const char *rest = walk->path + walk->walked + strlen(walk->name), *inside = target;
	int prefix_size = (int)walk->walked;
	const char *export_path = walk->front_export->export->config->path;
	char path[sizeof(walk->path)];

	if (target[0] == '/') {
		prefix_size = 0;
		inside = path_below(target, export_path);
		if (inside == NULL && path_normalize(target))
			inside = path_below(target, export_path);
	}
	if (inside == NULL ||
	    snprintf(path, sizeof(path), "%.*s%s%s", prefix_size, walk->path, inside, rest) >=
		    (int)sizeof(path) ||
	    !path_normalize_partial(path, (size_t)prefix_size))
		return false;
	memcpy(walk->path, path, strlen(path) + 1);
	return true;
}

/*
 * This function, restart() and the handle_*() functions return true if they have prepared another
 * call. They return false if the walk has ended or is waiting.
 */
static bool
lookup_next(struct path_walk *walk)
{
	const char *rest = walk->path + walk->walked;

	if (*rest == '\0') {
		finish(walk, &(struct path_walk_result){ .status = MNT3_OK,
							 .handle = walk->current,
							 .type = walk->type,
							 .path = walk->path });
		return false;
	}
	snprintf(walk->name, sizeof(walk->name), "%.*s", (int)strcspn(rest, "/"), rest);
	if (strlen(walk->name) > WIRE_MAX_STRING) {
		fail(walk, MNT3ERR_NAMETOOLONG, "a name is too long");
		return false;
	}
	prepare_call(walk, NFS3_LOOKUP, &walk->current);
	return true;
}

/* Continues as if a LOOKUP had returned the handle of walk->mounted. */
static bool
start_at_mounted(struct path_walk *walk)
{
	walk->asked_mountd = false;
	walk->walked = 0;
	walk->child = walk->mounted.handle;
	memcpy(walk->name, walk->mounted.path, sizeof(walk->mounted.path));
	prepare_call(walk, NFS3_GETATTR, &walk->child);
	return true;
}

static bool
is_below_given_mount(const struct path_walk *walk)
{
	return walk->options.mounted != NULL && path_below(walk->path, walk->mounted.path) != NULL;
}

/* Below a prefix, sets walk->mounted to a start for the path, or returns false. */
static bool
find_start(struct path_walk *walk)
{
	if (is_below_given_mount(walk))
		return true;
	if (walk->options.only_from_mounted)
		return false;
	walk->options.mounted = NULL;
	return mounted_paths_find(walk->front_export->export->mounts, walk->path, &walk->mounted);
}

static void
finish_above_exports(struct path_walk *walk)
{
	struct path_walk_result result = { .above_exports = true, .path = walk->path };

	if (walk->options.allow_above_exports) {
		result.handle = dirtree_synthetic_handle(walk->path);
		result.type = NF3DIR;
	} else {
		result.status = MNT3ERR_ACCES;
		result.errmsg = "the NAS exports only directories below it; name one of those";
	}
	finish(walk, &result);
}

static bool restart(struct path_walk *walk);
static void send_calls(struct path_walk *walk);

static void
on_export_mounted(void *context, const struct path_walk_result *result)
{
	struct path_walk *walk = context;

	if (result == NULL || result->status != MNT3_OK)
		finish(walk, result);
	else if (result->above_exports)
		finish_above_exports(walk);
	else if (restart(walk))
		send_calls(walk);
}

static bool
restart_below_prefix(struct path_walk *walk)
{
	if (find_start(walk))
		return start_at_mounted(walk);
	/* No name above the exports can be looked up, so each is assumed to be a directory. */
	if (!path_normalize(walk->path)) {
		fail_outside(walk);
	} else if (find_start(walk)) {
		return start_at_mounted(walk);
	} else if (walk->options.only_from_mounted) {
		finish(walk, &(struct path_walk_result){ .status = MNT3ERR_NOENT,
							 .errmsg = "it lies in another export",
							 .leaves_mounted = true,
							 .path = walk->path });
	} else if (walk->path[0] == '\0') {
		finish_above_exports(walk);
	} else if (walk->asked_mountd) {
		fail(walk, MNT3ERR_IO, "its export has just changed on the NAS; try again");
	} else {
		walk->asked_mountd = true;
		mount_resolve_start(walk->front, walk->front_export, walk->path,
				    &walk->request.call.caller,
				    (struct mount_resolve_options){ .nested_only = true },
				    on_export_mounted, walk);
	}
	return false;
}

static bool
restart(struct path_walk *walk)
{
	const struct export *export = walk->front_export->export;

	if (export->rejected) {
		fail(walk, MNT3ERR_ACCES, "all its links are rejected; see nfsplus-status");
	} else if (export_is_prefix(export)) {
		return restart_below_prefix(walk);
	} else if (export->identified) {
		if (is_below_given_mount(walk))
			return start_at_mounted(walk);
		walk->walked = 0;
		walk->current = export->root.handle;
		walk->type = NF3DIR;
		return lookup_next(walk);
	} else {
		if (clock_now() - walk->started_at >= export->config->link_timeout)
			log_ratelimited(
				"a command on %s waits for its first link; see nfsplus-status",
				ESCAPED(export->config->name));
		retry_on_tick(walk);
	}
	return false;
}

static bool
handle_readlink(struct path_walk *walk)
{
	char *target = walk->request.reply.results.readlink.READLINK3res_u.resok.data;

	if (++walk->links_followed > PATH_MAX_LINKS)
		fail(walk, MNT3ERR_INVAL, "too many symbolic links");
	else if (!expand_symlink(walk, target))
		fail_outside(walk);
	else
		return restart(walk);
	return false;
}

static bool
handle_getattr(struct path_walk *walk)
{
	ftype3 type = reply_attributes(&walk->request.reply, walk->request.call.proc)->type;
	bool is_last = walk->path[walk->walked + strlen(walk->name)] == '\0';

	if (type == NF3LNK) {
		prepare_call(walk, NFS3_READLINK, &walk->child);
		return true;
	}
	if (type != NF3DIR && !is_last) {
		fail(walk, MNT3ERR_NOTDIR, "it is not a directory");
		return false;
	}
	walk->current = walk->child;
	walk->type = type;
	walk->walked += strlen(walk->name);
	walk->walked += walk->path[walk->walked] == '/';
	if (path_below(walk->path + walk->walked, "..") == NULL)
		return lookup_next(walk);
	if (path_normalize_partial(walk->path, walk->walked))
		return restart(walk);
	fail_outside(walk);
	return false;
}

/* A LOOKUP reply need not have attributes. Walks are rare, so a GETATTR always follows. */
static bool
handle_lookup(struct path_walk *walk)
{
	handle_set(&walk->child, reply_parts(&walk->request.reply, walk->request.call.proc).child);
	prepare_call(walk, NFS3_GETATTR, &walk->child);
	return true;
}

static bool
handle_reply(struct path_walk *walk)
{
	unsigned proc = walk->request.call.proc->id;
	nfsstat3 status = reply_status(&walk->request.reply);

	if (proc == NFS3_LOOKUP && (status == NFS3_OK || status == NFS3ERR_NOENT) &&
	    walk->options.visit_dir != NULL)
		walk->options.visit_dir(walk->context, &walk->current);
	if (!check_status(walk))
		return false;
	if (proc == NFS3_LOOKUP)
		return handle_lookup(walk);
	return proc == NFS3_GETATTR ? handle_getattr(walk) : handle_readlink(walk);
}

static void on_reply(struct request *request, void *context);

/*
 * The caches reply from within request_submit(). Such replies are handled in this loop, because
 * handling them in on_reply() would deepen the stack with each component.
 */
static void
send_calls(struct path_walk *walk)
{
	do {
		walk->front->pending_calls++;
		front_wake(walk->front);
		walk->submitting = true;
		request_submit(&walk->request, walk->front_export->stages, on_reply, walk);
		if (walk->submitting) {
			walk->submitting = false;
			return;
		}
	} while (handle_reply(walk));
}

static void
on_reply(struct request *request, void *context)
{
	struct path_walk *walk = context;

	(void)request;
	if (walk->submitting)
		walk->submitting = false;
	else if (handle_reply(walk))
		send_calls(walk);
}

void
path_walk_start(struct front *front, struct front_export *front_export, const char *path,
		const struct credential *caller, struct path_walk_options options,
		path_walk_callback *done, void *context)
{
	struct path_walk *walk;

	/* Waiting walks give way, so that a dead export cannot block walks in the others. */
	if (front->walk_count >= MAX_WALKS) {
		walk = TAILQ_FIRST(&front->waiting_walks);
		if (walk != NULL) {
			TAILQ_REMOVE(&front->waiting_walks, walk, entry);
			finish(walk, NULL);
		} else if (*path != '\0' && front_export->export->links.up_since == 0) {
			done(context, NULL);
			return;
		}
	}
	walk = NEW(struct path_walk);
	walk->front = front;
	walk->front_export = front_export;
	walk->options = options;
	if (options.mounted != NULL)
		walk->mounted = *options.mounted;
	walk->done = done;
	walk->context = context;
	walk->started_at = clock_now();
	request_init(&walk->request, NFS3_NULL, caller);
	snprintf(walk->path, sizeof(walk->path), "%s", path);
	front->walk_count++;
	if (restart(walk))
		send_calls(walk);
}

void
path_walk_tick(struct front *front, int64_t now)
{
	TAILQ_HEAD(, path_walk) waiting = TAILQ_HEAD_INITIALIZER(waiting);
	struct path_walk *walk;

	TAILQ_CONCAT(&waiting, &front->waiting_walks, entry);
	while ((walk = TAILQ_FIRST(&waiting)) != NULL) {
		TAILQ_REMOVE(&waiting, walk, entry);
		if (now - walk->started_at > WALK_TIMEOUT)
			finish(walk, NULL);
		else if (restart(walk))
			send_calls(walk);
	}
}
