#include "proxy/router/fsinfo_stage.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

struct fsinfo_stage {
	struct stage stage;
	struct transfer_sizes *sizes;
	LIST_HEAD(, fsinfo_query) queries;
};

/* This is an FSINFO of ours in flight. It has the handle of the first call that waits for it. */
struct fsinfo_query {
	LIST_ENTRY(fsinfo_query) entry;
	struct fsinfo_stage *stage;
	fs_key fs;
	struct request_queue waiting;
};

static fs_key
fs_of(const struct fsinfo_stage *stage, const struct request *request)
{
	return request->object.known
		       ? fs_key_of_fsid(request->object.fsid)
		       : transfer_sizes_find_fs(stage->sizes, &request->call.args.handle);
}

static void
note_fs(struct fsinfo_stage *stage, const nfs_fh3 *handle, const fattr3 *attributes)
{
	if (handle != NULL && attributes != NULL)
		transfer_sizes_set_fs(stage->sizes, handle, fs_key_of_fsid(attributes->fsid));
}

/* Records the file systems that a reply shows, for objects that the metadata cache lacks. */
static void
note_file_systems(struct fsinfo_stage *stage, struct request *request)
{
	struct reply_parts parts = reply_parts(&request->reply, request->call.proc);

	note_fs(stage, &request->call.args.handle,
		reply_attributes(&request->reply, request->call.proc));
	note_fs(stage, parts.child, reply_optional_attributes(parts.child_attributes));
}

/* Records a successful reply to FSINFO, and returns the limits of its file system. */
static struct transfer_limits
note_limits(struct fsinfo_stage *stage, struct request *fsinfo)
{
	const FSINFO3resok *info = &fsinfo->reply.results.fsinfo.FSINFO3res_u.resok;

	note_file_systems(stage, fsinfo);
	return transfer_sizes_add(stage->sizes, fs_of(stage, fsinfo),
				  transfer_limits_from_fsinfo(info));
}

static void
on_reply(struct request *request, void *stage)
{
	FSINFO3resok *info = &request->reply.results.fsinfo.FSINFO3res_u.resok;

	if (request_succeeded(request) && request->call.proc->id == NFS3_FSINFO) {
		note_limits(stage, request);
		info->rtmax = info->rtpref = info->wtmax = info->wtpref = WIRE_MAX_DATA;
	} else if (request_succeeded(request)) {
		note_file_systems(stage, request);
	}
	request_complete(request, request->outcome);
}

/* The front fits its longer handles into the size that the client asked for, so that is restored.
 */
static void
on_listing_reply(struct request *request, void *original)
{
	request->call.args.readdirplus = *(READDIRPLUS3args *)original;
	free(original);
	request_complete(request, request->outcome);
}

static void
send_shorter_listing(struct fsinfo_stage *stage, struct request *request, uint32_t limit)
{
	READDIRPLUS3args *args = &request->call.args.readdirplus; /* READDIR's arguments fit too */
	READDIRPLUS3args *original = NEW(READDIRPLUS3args);
	uint32_t *count = call_reply_limit(&request->call);

	*original = *args;
	*count = MIN(*count, limit);
	if (request->call.proc->id == NFS3_READDIRPLUS)
		args->dircount = MIN(args->dircount, limit);
	request_submit(request, stage->stage.next, on_listing_reply, original);
}

/* Returns the largest count in the arguments of `call`. */
static uint32_t
transfer_size(const struct call *call)
{
	uint32_t size = call_payload_size(call);

	return call->proc->id == NFS3_READDIRPLUS ? MAX(size, call->args.readdirplus.dircount)
						  : size;
}

static void
send_within(struct fsinfo_stage *stage, struct request *request, struct transfer_limits limits)
{
	const struct call *call = &request->call;

	if (proc_is_readdir(call->proc) && transfer_size(call) > limits.listing) {
		send_shorter_listing(stage, request, limits.listing);
		return;
	}
	request->max_transfer = call->proc->id == NFS3_WRITE ? limits.write : limits.read;
	request_submit(request, stage->stage.next, NULL, NULL);
}

/*
 * If the FSINFO has failed, the calls still go to the NAS for their own results, and the next call
 * asks again. JUKEBOX is the exception, as the router has already retried that for as long as it
 * would have retried the calls.
 */
static void
on_query_reply(struct request *fsinfo, void *context)
{
	struct fsinfo_query *query = context;
	struct fsinfo_stage *stage = query->stage;
	struct transfer_limits limits = request_succeeded(fsinfo)
						? note_limits(stage, fsinfo)
						: transfer_sizes_smallest(stage->sizes);
	struct request *request;

	LIST_REMOVE(query, entry);
	while ((request = TAILQ_FIRST(&query->waiting)) != NULL) {
		TAILQ_REMOVE(&query->waiting, request, entry);
		if (fsinfo->outcome == OUTCOME_STOPPED)
			request_complete(request, OUTCOME_STOPPED);
		else if (reply_status(&fsinfo->reply) == NFS3ERR_JUKEBOX)
			request_complete_with_status(request, NFS3ERR_JUKEBOX);
		else
			send_within(stage, request, limits);
	}
	request_free(fsinfo);
	free(query);
}

static void
wait_for_limits(struct fsinfo_stage *stage, struct request *request, fs_key fs)
{
	struct fsinfo_query *query;
	struct request *fsinfo;

	LIST_FOREACH(query, &stage->queries, entry) {
		if (query->fs == fs) {
			TAILQ_INSERT_TAIL(&query->waiting, request, entry);
			return;
		}
	}
	query = NEW(struct fsinfo_query);
	query->stage = stage;
	query->fs = fs;
	TAILQ_INIT(&query->waiting);
	TAILQ_INSERT_TAIL(&query->waiting, request, entry);
	LIST_INSERT_HEAD(&stage->queries, query, entry);
	fsinfo = request_child(request, NFS3_FSINFO);
	fsinfo->call.args.handle = request->call.args.handle;
	fsinfo->object = request->object;
	fsinfo->object.wants_attributes = false;
	request_submit(fsinfo, stage->stage.next, on_query_reply, query);
}

static void
submit_transfer(struct fsinfo_stage *stage, struct request *request)
{
	fs_key fs = fs_of(stage, request);
	struct transfer_limits limits;

	if (transfer_sizes_find(stage->sizes, fs, &limits))
		send_within(stage, request, limits);
	else
		wait_for_limits(stage, request, fs);
}

static void
submit(struct stage *base, struct request *request)
{
	struct fsinfo_stage *stage = CONTAINER_OF(base, struct fsinfo_stage, stage);

	switch (request->call.proc->id) {
	case NFS3_GETATTR:
	case NFS3_LOOKUP:
	case NFS3_CREATE:
	case NFS3_FSINFO:
		request_submit(request, base->next, on_reply, stage);
		break;
	default:
		if (transfer_size(&request->call) > MIN_TRANSFER_SIZE)
			submit_transfer(stage, request);
		else
			request_submit(request, base->next, NULL, NULL);
	}
}

/* The router has been destroyed first, which has ended all queries. */
static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct fsinfo_stage, stage));
}

struct stage *
fsinfo_stage_new(struct transfer_sizes *sizes, struct stage *next)
{
	struct fsinfo_stage *stage = NEW(struct fsinfo_stage);

	stage->stage = (struct stage){ .submit = submit, .destroy = destroy, .next = next };
	stage->sizes = sizes;
	return &stage->stage;
}
