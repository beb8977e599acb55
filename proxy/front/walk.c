#include "proxy/front/walk.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

#define MAX_WALKS 256

/* For the export's first link, or for an end of JUKEBOX. */
#define MAX_WAIT (10 * MINUTE)

struct walk {
	TAILQ_ENTRY(walk) entry; /* while it waits */
	struct front *front;
	struct gate *gate;
	struct walk_options options;
	struct mounted mounted; /* a copy of the options' */
	walk_callback *done;
	void *context;
	int64_t started_at;
	struct request request;
	bool sending; /* within request_pass(), and without a reply */

	char path[2 * WIRE_MAX_STRING];
	size_t walked;    /* the bytes of `path` that lead to `at`, with their slash */
	struct handle at; /* the NAS's */
	ftype3 type;      /* of `at` */
	struct handle link;
	char name[2 * WIRE_MAX_STRING]; /* the next in `path` */
	unsigned links_followed;
};

static void
finish(struct walk *walk, const struct walk_result *result)
{
	walk->done(walk->context, result);
	walk->front->walk_count--;
	request_clear(&walk->request);
	free(walk);
}

static void
fail(struct walk *walk, mountstat3 status, const char *cause)
{
	finish(walk, &(struct walk_result){ .status = status, .cause = cause, .path = walk->path });
}

static void
fail_outside(struct walk *walk)
{
	finish(walk, &(struct walk_result){ .status = MNT3ERR_ACCES,
					    .cause = "a symbolic link leads out of the export",
					    .leads_out = true });
}

static void
hold(struct walk *walk)
{
	TAILQ_INSERT_TAIL(&walk->front->walks, walk, entry);
	front_wake(walk->front);
}

/* Ends the walk unless the NAS said NFS3_OK. */
static bool
went_well(struct walk *walk)
{
	nfsstat3 status = reply_status(&walk->request.reply);

	walk->front->calls--;
	if (walk->request.outcome != OUTCOME_REPLIED) {
		finish(walk, NULL);
		return false;
	}
	switch (status) {
	case NFS3_OK:
		return true;
	case NFS3ERR_JUKEBOX:
		hold(walk);
		break;
	case NFS3ERR_PERM:
	case NFS3ERR_NOENT:
	case NFS3ERR_ACCES:
	case NFS3ERR_NOTDIR:
	case NFS3ERR_NAMETOOLONG:
		/* MOUNT has the same numbers for these. */
		fail(walk, (mountstat3)status, nfsstat3_to_str(status));
		break;
	default:
		finish(walk, &(struct walk_result){ .status = MNT3ERR_IO,
						    .cause = nfsstat3_to_str(status),
						    .stale = status == NFS3ERR_STALE &&
							     walk->walked == 0 });
	}
	return false;
}

static void
prepare(struct walk *walk, unsigned proc, const struct handle *handle)
{
	struct request *request = &walk->request;

	reply_clear(&request->reply);
	request->xid = 0;
	request->fresh = walk->options.fresh;
	request->call.proc = &procs[proc];
	request->call.args.name = (diropargs3){ handle_view(handle), walk->name };
}

static void
arrive(struct walk *walk)
{
	finish(walk, &(struct walk_result){ .status = MNT3_OK,
					    .handle = walk->at,
					    .type = walk->type,
					    .path = walk->path });
}

/* Puts the target in the link's place in the path. Returns false if that leaves the export. */
static bool
splice_target(struct walk *walk, char *target)
{
	const char *rest = walk->path + walk->walked + strlen(walk->name), *inside = target;
	int kept = (int)walk->walked;
	const char *top = walk->gate->export->config->path;
	char path[sizeof(walk->path)];

	if (target[0] == '/') {
		kept = 0;
		inside = path_below(target, top);
		if (inside == NULL && path_normalize(target))
			inside = path_below(target, top);
	}
	if (inside == NULL ||
	    snprintf(path, sizeof(path), "%.*s%s%s", kept, walk->path, inside, rest) >=
		    (int)sizeof(path) ||
	    !path_advance(path, (size_t)kept))
		return false;
	memcpy(walk->path, path, strlen(path) + 1);
	return true;
}

/* These return true if they have prepared another call, and false if the walk is over or held. */

static bool
step(struct walk *walk)
{
	const char *rest = walk->path + walk->walked;

	if (*rest == '\0') {
		arrive(walk);
		return false;
	}
	snprintf(walk->name, sizeof(walk->name), "%.*s", (int)strcspn(rest, "/"), rest);
	if (strlen(walk->name) > WIRE_MAX_STRING) {
		fail(walk, MNT3ERR_NAMETOOLONG, "a name is too long");
		return false;
	}
	prepare(walk, NFS3_LOOKUP, &walk->at);
	return true;
}

/* Returns false if the path does not begin with the mounted one. Else it goes on as after a LOOKUP.
 */
static bool
start_at_mounted(struct walk *walk)
{
	const char *rest =
		walk->options.mounted != NULL ? path_below(walk->path, walk->mounted.path) : NULL;

	if (rest == NULL)
		return false;
	walk->walked = 0;
	walk->link = walk->mounted.handle;
	memcpy(walk->name, walk->mounted.path, sizeof(walk->mounted.path));
	prepare(walk, NFS3_GETATTR, &walk->link);
	return true;
}

static bool
restart(struct walk *walk)
{
	const struct export *export = walk->gate->export;

	if (export->rejected) {
		fail(walk, MNT3ERR_ACCES, "all its links are rejected; see nfsplus-status");
	} else if (export->identified) {
		if (start_at_mounted(walk))
			return true;
		walk->walked = 0;
		walk->at = export->root.handle;
		walk->type = NF3DIR;
		return step(walk);
	} else {
		if (clock_now() - walk->started_at >= export->config->link_timeout)
			log_rarely("a command on %s waits for its first link; see nfsplus-status",
				   ESCAPED(export->config->name));
		hold(walk);
	}
	return false;
}

static bool
take_target(struct walk *walk)
{
	char *target = walk->request.reply.results.readlink.READLINK3res_u.resok.data;

	if (++walk->links_followed > PATH_MAX_LINKS)
		fail(walk, MNT3ERR_INVAL, "too many symbolic links");
	else if (!splice_target(walk, target))
		fail_outside(walk);
	else
		return restart(walk);
	return false;
}

static bool
take_type(struct walk *walk)
{
	ftype3 type = reply_attributes(&walk->request.reply, walk->request.call.proc)->type;
	bool is_last = walk->path[walk->walked + strlen(walk->name)] == '\0';

	if (type == NF3LNK) {
		prepare(walk, NFS3_READLINK, &walk->link);
		return true;
	}
	if (type != NF3DIR && !is_last) {
		fail(walk, MNT3ERR_NOTDIR, "it is not a directory");
		return false;
	}
	walk->at = walk->link;
	walk->type = type;
	walk->walked += strlen(walk->name);
	walk->walked += walk->path[walk->walked] == '/';
	if (path_below(walk->path + walk->walked, "..") == NULL)
		return step(walk);
	if (path_advance(walk->path, walk->walked))
		return restart(walk);
	fail_outside(walk);
	return false;
}

/* LOOKUP need not give attributes, and mounts are rare, so they are always asked for. */
static bool
take_handle(struct walk *walk)
{
	if (walk->options.passing != NULL)
		walk->options.passing(walk->context, &walk->at);
	handle_set(&walk->link, reply_parts(&walk->request.reply, walk->request.call.proc).child);
	prepare(walk, NFS3_GETATTR, &walk->link);
	return true;
}

static bool
take_reply(struct walk *walk)
{
	unsigned proc = walk->request.call.proc->id;

	if (!went_well(walk))
		return false;
	if (proc == NFS3_LOOKUP)
		return take_handle(walk);
	return proc == NFS3_GETATTR ? take_type(walk) : take_target(walk);
}

static void on_reply(struct request *request, void *context);

/* The cache replies at once. Taken in the callback, each such reply would deepen the stack. */
static void
send_calls(struct walk *walk)
{
	do {
		walk->front->calls++;
		front_wake(walk->front);
		walk->sending = true;
		request_pass(&walk->request, walk->gate->stages, on_reply, walk);
		if (walk->sending) {
			walk->sending = false;
			return;
		}
	} while (take_reply(walk));
}

static void
on_reply(struct request *request, void *context)
{
	struct walk *walk = context;

	(void)request;
	if (walk->sending)
		walk->sending = false;
	else if (take_reply(walk))
		send_calls(walk);
}

void
walk_start(struct front *front, struct gate *gate, const char *path,
	   const struct credential *caller, struct walk_options options, walk_callback *done,
	   void *context)
{
	struct walk *walk;

	/* Those that wait make room, so that a dead export holds up no other. */
	if (front->walk_count >= MAX_WALKS) {
		walk = TAILQ_FIRST(&front->walks);
		if (walk != NULL) {
			TAILQ_REMOVE(&front->walks, walk, entry);
			finish(walk, NULL);
		} else if (*path != '\0' && gate->export->links.up_since == 0) {
			done(context, NULL);
			return;
		}
	}
	walk = NEW(struct walk);
	walk->front = front;
	walk->gate = gate;
	walk->options = options;
	if (options.mounted != NULL)
		walk->mounted = *options.mounted;
	walk->done = done;
	walk->context = context;
	walk->started_at = clock_now();
	walk->request.call.caller = *caller;
	snprintf(walk->path, sizeof(walk->path), "%s", path);
	front->walk_count++;
	if (restart(walk))
		send_calls(walk);
}

static void
wake_all(struct front *front, int64_t started_since)
{
	TAILQ_HEAD(, walk) waiting = TAILQ_HEAD_INITIALIZER(waiting);
	struct walk *walk;

	TAILQ_CONCAT(&waiting, &front->walks, entry);
	while ((walk = TAILQ_FIRST(&waiting)) != NULL) {
		TAILQ_REMOVE(&waiting, walk, entry);
		if (walk->started_at < started_since)
			finish(walk, NULL);
		else if (restart(walk))
			send_calls(walk);
	}
}

void
walks_tick(struct front *front, int64_t now)
{
	wake_all(front, now - MAX_WAIT);
}

void
walks_cancel(struct front *front)
{
	wake_all(front, INT64_MAX);
}
