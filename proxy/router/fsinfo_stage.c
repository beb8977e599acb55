#include "proxy/router/fsinfo_stage.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

struct fsinfo_stage {
	struct stage stage;
	struct transfer_sizes *sizes;
	const struct linkset *links;
	LIST_HEAD(, fsinfo_query) queries; /* those that have waiting calls */
};

/* These are FSINFOs of ours in flight, with the handle of the first call that waits for them. */
struct fsinfo_query {
	LIST_ENTRY(fsinfo_query) entry;
	struct fsinfo_stage *stage;
	struct handle handle;
	fs_key fs;          /* as the waiting calls know it */
	fs_key answered_fs; /* as the replies show it */
	unsigned refcount;
	uint32_t pending_nodes;
	bool busy, stopped;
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

/* Records a successful reply to FSINFO, and returns its file system. */
static fs_key
note_limits(struct fsinfo_stage *stage, struct request *fsinfo)
{
	const FSINFO3resok *info = &fsinfo->reply.results.fsinfo.FSINFO3res_u.resok;
	fs_key fs;

	note_file_systems(stage, fsinfo);
	fs = fs_of(stage, fsinfo);
	transfer_sizes_add(stage->sizes, fs, fsinfo->reply_node, transfer_limits_from_fsinfo(info));
	return fs;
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

/*
 * Restores the client's counts, which the front needs when it fits our longer handles into the
 * reply.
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

/* Returns the set of nodes to which the router would send a call now. */
static uint32_t
nodes_in_use(const struct linkset *links)
{
	uint32_t healthy = 0, last_resort = 0;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		enum link_use use = links->links[i]->use;

		if (use == LINK_USE_NORMAL)
			healthy |= node_set_of(links->links[i]->node);
		else if (use == LINK_USE_LAST_RESORT)
			last_resort |= node_set_of(links->links[i]->node);
	}
	return healthy != 0 ? healthy : last_resort;
}

static void
release_query(struct fsinfo_query *query)
{
	if (--query->refcount == 0)
		free(query);
}

/*
 * If no FSINFO has succeeded, the calls still go to the NAS for their own results, and the next
 * call asks again. JUKEBOX is the exception, as the router has already retried that for as long as
 * it would have retried the calls.
 */
static void
send_waiting(struct fsinfo_query *query)
{
	struct transfer_limits limits;
	bool known = transfer_sizes_find(query->stage->sizes, query->answered_fs, &limits) != 0;
	struct request *request;

	LIST_REMOVE(query, entry);
	while ((request = TAILQ_FIRST(&query->waiting)) != NULL) {
		TAILQ_REMOVE(&query->waiting, request, entry);
		if (query->stopped)
			request_complete(request, OUTCOME_STOPPED);
		else if (query->busy && !known)
			request_complete_with_status(request, NFS3ERR_JUKEBOX);
		else
			send_within(query->stage, request, limits);
	}
}

static void
end_query_call(struct fsinfo_query *query)
{
	if (query->refcount == 1 && !TAILQ_EMPTY(&query->waiting))
		send_waiting(query);
	release_query(query);
}

static void
on_query_reply(struct request *fsinfo, void *context)
{
	struct fsinfo_query *query = context;

	if (request_succeeded(fsinfo))
		query->answered_fs = note_limits(query->stage, fsinfo);
	query->stopped |= fsinfo->outcome == OUTCOME_STOPPED;
	query->busy |= reply_status(&fsinfo->reply) == NFS3ERR_JUKEBOX;
	query->pending_nodes &= ~node_set_of(fsinfo->route.only_node);
	request_free(fsinfo);
	end_query_call(query);
}

static void
ask_node(struct fsinfo_query *query, const struct request *request, uint32_t node)
{
	struct request *fsinfo = request_new(NFS3_FSINFO, &request->call.caller);

	fsinfo->call.args.handle = handle_view(&query->handle);
	fsinfo->object = request->object;
	fsinfo->object.wants_attributes = false;
	fsinfo->route.only_node = node;
	query->pending_nodes |= node_set_of(node);
	query->refcount++;
	request_submit(fsinfo, query->stage->stage.next, on_query_reply, query);
}

/* With no node in `unasked`, no link is usable, and the FSINFO waits for any. */
static void
wait_for_limits(struct fsinfo_stage *stage, struct request *request, fs_key fs, uint32_t unasked)
{
	struct fsinfo_query *query;

	LIST_FOREACH(query, &stage->queries, entry) {
		if (query->fs == fs) {
			TAILQ_INSERT_TAIL(&query->waiting, request, entry);
			return;
		}
	}
	query = NEW(struct fsinfo_query);
	*query =
		(struct fsinfo_query){ .stage = stage, .fs = fs, .answered_fs = fs, .refcount = 1 };
	handle_set(&query->handle, &request->call.args.handle);
	TAILQ_INIT(&query->waiting);
	TAILQ_INSERT_TAIL(&query->waiting, request, entry);
	LIST_INSERT_HEAD(&stage->queries, query, entry);
	if (unasked == 0)
		ask_node(query, request, NODE_ANY);
	for (unsigned i = 0, count = stage->links->count; i < count; i++) {
		uint32_t node = stage->links->links[i]->node;

		if ((unasked & node_set_of(node)) != 0)
			ask_node(query, request, node);
		unasked &= ~node_set_of(node);
	}
	end_query_call(query);
}

static void
submit_transfer(struct fsinfo_stage *stage, struct request *request)
{
	fs_key fs = fs_of(stage, request);
	struct transfer_limits limits;
	uint32_t asked = transfer_sizes_find(stage->sizes, fs, &limits);
	uint32_t unasked = nodes_in_use(stage->links) & ~asked;

	if (asked != 0 && unasked == 0)
		send_within(stage, request, limits);
	else
		wait_for_limits(stage, request, fs, unasked);
}

/* Calls do not wait for a node that has gone out of use. They start over, for the others. */
static void
tick(struct stage *base, int64_t now)
{
	struct fsinfo_stage *stage = CONTAINER_OF(base, struct fsinfo_stage, stage);
	struct request_queue again = TAILQ_HEAD_INITIALIZER(again);
	uint32_t in_use = LIST_EMPTY(&stage->queries) ? 0 : nodes_in_use(stage->links);
	struct fsinfo_query *query, *next;
	struct request *request;

	(void)now;
	for (query = LIST_FIRST(&stage->queries); query != NULL && in_use != 0; query = next) {
		next = LIST_NEXT(query, entry);
		if ((query->pending_nodes & in_use) == 0) {
			LIST_REMOVE(query, entry);
			TAILQ_CONCAT(&again, &query->waiting, entry);
		}
	}
	while ((request = TAILQ_FIRST(&again)) != NULL) {
		TAILQ_REMOVE(&again, request, entry);
		submit_transfer(stage, request);
	}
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
fsinfo_stage_new(struct transfer_sizes *sizes, const struct linkset *links, struct stage *next)
{
	struct fsinfo_stage *stage = NEW(struct fsinfo_stage);

	stage->stage =
		(struct stage){ .submit = submit, .tick = tick, .destroy = destroy, .next = next };
	stage->sizes = sizes;
	stage->links = links;
	return &stage->stage;
}
