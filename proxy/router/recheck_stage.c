#include "proxy/router/recheck_stage.h"

#include <stdlib.h>

#include "nfs/version.h"
#include "proxy/lib/memory.h"
#include "proxy/router/history_update.h"

/* One resend may not be enough, as the witness can change while this host changes the object. */
#define MAX_RESENDS 4

/* A call that waits for its witness is sent again at this interval, for NODE_CACHE_TTL at most. */
#define WITNESS_POLL_INTERVAL (500 * MILLISECOND)
#define REFRESH_READDIR_COUNT 4096

struct recheck_stage {
	struct stage stage;
	struct coherence *coherence;
	struct link_selector *selector;
	struct coherence_checker checker;
	TAILQ_HEAD(recheck_queue, recheck_ctx) waiting;
};

/* The `suspect_` fields describe the request's first stale reply. */
struct recheck_ctx {
	struct recheck_stage *stage;
	struct request *request;
	struct history_snapshot known;

	int64_t suspect_at; /* 0 if no reply has looked stale */
	uint32_t suspect_node;
	bool suspect_name;
	fattr3 suspect_attributes;

	unsigned resends;
	bool refreshed;
	TAILQ_ENTRY(recheck_ctx) entry; /* in `waiting`, until `wake_at` */
	int64_t wake_at;
};

static void on_reply(struct request *request, void *context);

static const nfs_fh3 *
subject_handle(struct call *call)
{
	return call_handle(call, witness_subject(call));
}

static uint64_t
subject_key(const struct recheck_ctx *ctx)
{
	return history_object_key(ctx->stage->coherence->export->id,
				  subject_handle(&ctx->request->call));
}

static uint64_t
name_key(const struct recheck_ctx *ctx, unsigned index)
{
	return history_name_key(ctx->stage->coherence->export->id,
				call_name(&ctx->request->call, index));
}

/* Returns the node with `key` if it is healthy, and otherwise NODE_ANY. */
static uint32_t
reachable_node(const struct recheck_stage *stage, uint64_t key)
{
	uint32_t node =
		key != 0 ? node_select_find_node(stage->selector->node_selector, key) : NODE_ANY;

	return node != NODE_ANY && link_select_node_is_healthy(stage->selector->links, node)
		       ? node
		       : NODE_ANY;
}

static void
complete_request(struct recheck_ctx *ctx, enum request_outcome outcome)
{
	struct request *request = ctx->request;

	free(ctx);
	request_complete(request, outcome);
}

static void
send_to_node(struct recheck_ctx *ctx, uint32_t node)
{
	ctx->request->route.preferred_node = node;
	request_submit(ctx->request, ctx->stage->stage.next, on_reply, ctx);
}

/*
 * If the source's witness still shows the source under the target name, the RENAME goes to the
 * target's witness instead. See witness_rename_needs_lookup().
 */
static void
on_target_lookup_reply(struct request *lookup, void *context)
{
	struct recheck_ctx *ctx = context;
	const struct name_history *names = ctx->known.names;
	const nfs_fh3 *found = reply_parts(&lookup->reply, lookup->call.proc).child;
	bool is_source = found != NULL && handle_matches(&names[0].handle, found);
	enum request_outcome outcome = lookup->outcome;

	request_free(lookup);
	if (outcome == OUTCOME_REPLIED)
		send_to_node(ctx, reachable_node(ctx->stage, names[is_source].node));
	else
		complete_request(ctx, outcome);
}

static void
look_up_rename_target(struct recheck_ctx *ctx, uint32_t node)
{
	struct request *lookup = request_child(ctx->request, NFS3_LOOKUP);

	lookup->call.args.name = ctx->request->call.args.rename.to;
	lookup->route.preferred_node = node;
	request_submit(lookup, ctx->stage->stage.next, on_target_lookup_reply, ctx);
}

/*
 * Takes a snapshot of the history, and sends the call to `node`. With NODE_ANY, the history chooses
 * the node if it matters.
 */
static void
send_call(struct recheck_ctx *ctx, uint32_t node)
{
	struct coherence *coherence = ctx->stage->coherence;
	struct history_snapshot *known = &ctx->known;
	struct request *request = ctx->request;

	known->object = history_find_object(coherence->history, subject_key(ctx));
	for (unsigned i = 0; i < 2 && call_name(&request->call, i) != NULL; i++)
		known->names[i] = history_find_name(coherence->history, name_key(ctx, i));
	known->incoherent = coherence_is_broken(coherence);
	known->time = clock_now();
	request->route.handle_is_dir = known->object.attributes.type == NF3DIR;
	if (node == NODE_ANY)
		node = reachable_node(ctx->stage, witness_preferred_node(known, &request->call));
	if (node != NODE_ANY && witness_rename_needs_lookup(known, &request->call))
		look_up_rename_target(ctx, node);
	else
		send_to_node(ctx, node);
}

static void
resend_call(struct recheck_ctx *ctx, uint32_t node)
{
	request_reset(ctx->request);
	send_call(ctx, node);
}

static void
record_suspect_reply(struct recheck_ctx *ctx, bool name_is_stale, int64_t now)
{
	struct request *request = ctx->request;
	const fattr3 *attributes = witness_subject_attributes(&request->call, &request->reply);

	/*
	 * The export may have changed on that node. The front would report that, but will not see
	 * this reply.
	 */
	if (reply_status(&request->reply) == NFS3ERR_STALE)
		ctx->stage->selector->links->links[request->trace.link]->root_suspect = true;
	history_record_stale_reply(ctx->stage->coherence->history, subject_key(ctx), now);
	if (ctx->suspect_at != 0)
		return;
	ctx->stage->coherence->suspect_replies++;
	ctx->suspect_at = now;
	ctx->suspect_node = request->reply_node;
	ctx->suspect_name = name_is_stale;
	if (attributes != NULL)
		ctx->suspect_attributes = *attributes;
}

/* Returns whether the current reply is from another node than the suspect one, and differs. */
static bool
nodes_still_differ(struct recheck_ctx *ctx)
{
	struct request *request = ctx->request;
	const fattr3 *attributes = witness_subject_attributes(&request->call, &request->reply);

	if (ctx->suspect_at == 0 || ctx->suspect_node == request->reply_node)
		return false;
	if (ctx->suspect_name)
		return !witness_contradicts_name(&ctx->known, &request->call, &request->reply);
	return attributes != NULL && !version_equal(attributes, &ctx->suspect_attributes);
}

/* Fills in `suspect`. Returns false if there is nothing to compare, or no second node to ask. */
static bool
find_suspect(struct recheck_ctx *ctx, const struct history_update *update,
	     struct coherence_suspect *suspect)
{
	struct request *request = ctx->request;
	nfs_fh3 stale_handle = handle_view(&update->stale_handle);
	bool is_subject = nodes_still_differ(ctx);

	if (!is_subject && update->witness == 0)
		return false;
	*suspect = (struct coherence_suspect){
		.nodes = { request->reply_node,
			   is_subject ? ctx->suspect_node
				      : reachable_node(ctx->stage, update->witness) },
		.ctime = is_subject ? ctx->known.object.attributes.ctime : update->ctime,
		.same_clocks = update->same_clocks,
	};
	handle_set(&suspect->object, is_subject ? subject_handle(&request->call) : &stale_handle);
	if (is_subject && ctx->suspect_name)
		suspect->name = call_name(&request->call, 0)->name;
	return suspect->nodes[1] != NODE_ANY;
}

/* Records the reply in the history, and passes it up after any comparison that is due. */
static void
accept_reply(struct recheck_ctx *ctx, uint64_t node, int64_t now)
{
	struct recheck_stage *stage = ctx->stage;
	struct request *request = ctx->request;
	struct history_update update = { .coherence = stage->coherence,
					 .request = request,
					 .known = &ctx->known,
					 .node = node,
					 .now = now };
	struct coherence_suspect suspect;

	if (proc_mutates(request->call.proc) && request_succeeded(request)) {
		history_update_from_mutation(&update);
	} else {
		if (witness_contradicts_name(&ctx->known, &request->call, &request->reply))
			history_forget_name(stage->coherence->history, name_key(ctx, 0),
					    ctx->known.time);
		history_update_from_reply(&update);
	}
	stage->coherence->suspect_replies += update.witness != 0 && ctx->suspect_at == 0;
	if (!find_suspect(ctx, &update, &suspect)) {
		complete_request(ctx, OUTCOME_REPLIED);
		return;
	}
	free(ctx);
	coherence_checker_start(&stage->checker, &suspect, request);
}

static void
strip_attributes(struct request *request)
{
	struct reply_parts parts = reply_parts(&request->reply, request->call.proc);
	unsigned subject = witness_subject(&request->call);

	if (parts.before[subject] != NULL)
		parts.before[subject]->attributes_follow = FALSE;
	if (parts.after[subject] != NULL)
		parts.after[subject]->attributes_follow = FALSE;
}

/* Replaces a GETATTR's or LOOKUP's result. The node's reply shows that the caller has access. */
static void
answer_from_history(struct recheck_ctx *ctx)
{
	const struct name_history *name = &ctx->known.names[0];
	struct reply *reply = &ctx->request->reply;

	if (ctx->request->call.proc->id == NFS3_GETATTR) {
		reply->results.getattr.GETATTR3res_u.resok.obj_attributes =
			ctx->known.object.attributes;
	} else if (name->state == NAME_ABSENT) {
		reply_set_status(reply, NFS3ERR_NOENT);
	} else {
		reply_set_status(reply, NFS3_OK);
		reply_set_record(reply, must(buffer_copy(name->handle.data, name->handle.size)));
		reply->results.lookup.LOOKUP3res_u.resok.object =
			(nfs_fh3){ { name->handle.size, reply->record->data } };
	}
	complete_request(ctx, OUTCOME_REPLIED);
}

static void
on_refresh_reply(struct request *refresh, void *context)
{
	struct recheck_ctx *ctx = context;
	enum request_outcome outcome = refresh->outcome;
	uint32_t node = refresh->reply_node;

	request_free(refresh);
	if (outcome == OUTCOME_REPLIED)
		resend_call(ctx, node);
	else
		complete_request(ctx, outcome);
}

/*
 * Sends a call that changes nothing but makes the node revalidate the object. NFS-Ganesha drops a
 * file's cached attributes on a COMMIT. On a READDIR it drops the cached names of a directory that
 * it has added to.
 */
static void
refresh_node(struct recheck_ctx *ctx)
{
	struct request *request = ctx->request;
	bool is_file = ctx->known.object.attributes.type == NF3REG;
	struct request *refresh = request_child(request, is_file ? NFS3_COMMIT : NFS3_READDIR);

	refresh->call.args.handle = *subject_handle(&request->call);
	if (!is_file)
		refresh->call.args.readdir.count = REFRESH_READDIR_COUNT;
	refresh->route.preferred_node = request->reply_node;
	ctx->refreshed = true;
	request_submit(refresh, ctx->stage->stage.next, on_refresh_reply, ctx);
}

static void
handle_without_witness(struct recheck_ctx *ctx, bool name_is_stale, uint64_t node, int64_t now)
{
	struct request *request = ctx->request;
	enum stale_action action =
		witness_fallback_action(&ctx->known, &request->call, &request->reply, now);

	if (!ctx->refreshed && action != STALE_STRIP &&
	    (name_is_stale || ctx->known.object.attributes.type == NF3REG)) {
		refresh_node(ctx);
	} else if (action == STALE_USE_HISTORY) {
		answer_from_history(ctx);
	} else if (action == STALE_WAIT && history_is_recent(ctx->suspect_at, now)) {
		ctx->wake_at = now + WITNESS_POLL_INTERVAL;
		TAILQ_INSERT_TAIL(&ctx->stage->waiting, ctx, entry);
	} else {
		if (action != STALE_ACCEPT)
			strip_attributes(request);
		accept_reply(ctx, node, now);
	}
}

/*
 * The commit stage needs the reply of the node that it chose, and the replay stage needs the actual
 * reply to a retry.
 */
static bool
may_resend(const struct request *request)
{
	return request->route.only_node == NODE_ANY &&
	       !(proc_mutates(request->call.proc) && request_needs_final_reply(request));
}

static void
check_reply(struct recheck_ctx *ctx, uint64_t node, int64_t now)
{
	struct request *request = ctx->request;
	const struct history_snapshot *known = &ctx->known;
	uint64_t object_witness = history_witness(
		&known->object, witness_subject_attributes(&request->call, &request->reply));
	bool name_is_stale = node != known->names[0].node &&
			     witness_contradicts_name(known, &request->call, &request->reply);
	bool object_is_stale = node != object_witness &&
			       witness_contradicts_object(known, &request->call, &request->reply);
	bool from_name_witness = ctx->suspect_name && node == known->names[0].node;
	uint32_t witness;

	if (!name_is_stale && !object_is_stale) {
		accept_reply(ctx, node, now);
		return;
	}
	record_suspect_reply(ctx, name_is_stale, now);
	if (!may_resend(request) ||
	    (!name_is_stale &&
	     (from_name_witness ||
	      !witness_result_depends_on_object(known, &request->call, &request->reply)))) {
		if (object_is_stale)
			strip_attributes(request);
		accept_reply(ctx, node, now);
		return;
	}
	ctx->suspect_name |= name_is_stale;
	witness = reachable_node(ctx->stage, name_is_stale ? known->names[0].node : object_witness);
	if (witness != NODE_ANY && ctx->resends++ < MAX_RESENDS)
		resend_call(ctx, witness);
	else
		handle_without_witness(ctx, name_is_stale, node, now);
}

/* If the mutation did run, the node that it was sent to has the newest state. */
static void
record_lost_reply(struct recheck_ctx *ctx, int64_t now)
{
	const struct link_selector *selector = ctx->stage->selector;
	uint32_t node = selector->links->links[ctx->request->trace.link]->node;

	history_update_from_mutation(&(struct history_update){
		.coherence = ctx->stage->coherence,
		.request = ctx->request,
		.known = &ctx->known,
		.node = node_select_node_key(selector->node_selector, node),
		.now = now });
}

static bool
needs_refresh(const struct recheck_ctx *ctx, int64_t now)
{
	struct request *request = ctx->request;

	return !ctx->refreshed && may_resend(request) &&
	       history_counts_removed_link(
		       &ctx->known.object,
		       witness_subject_attributes(&request->call, &request->reply), now);
}

static void
on_reply(struct request *request, void *context)
{
	struct recheck_ctx *ctx = context;
	uint64_t node =
		node_select_node_key(ctx->stage->selector->node_selector, request->reply_node);
	int64_t now = clock_now();

	request->route.preferred_node = NODE_ANY;
	if (request->outcome == OUTCOME_UNKNOWN)
		record_lost_reply(ctx, now);
	if (request->outcome != OUTCOME_REPLIED || node == 0)
		complete_request(ctx, request->outcome);
	else if (proc_mutates(request->call.proc) && request_succeeded(request))
		accept_reply(ctx, node, now);
	else if (needs_refresh(ctx, now))
		refresh_node(ctx);
	else
		check_reply(ctx, node, now);
}

static void
submit(struct stage *base, struct request *request)
{
	struct recheck_stage *stage = CONTAINER_OF(base, struct recheck_stage, stage);
	struct recheck_ctx *ctx;

	if (!node_select_is_multi_node(stage->selector->node_selector) ||
	    request->call.proc->id == NFS3_NULL) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	ctx = must(malloc(sizeof(*ctx)));
	*ctx = (struct recheck_ctx){ .stage = stage, .request = request };
	send_call(ctx, NODE_ANY);
}

static void
tick(struct stage *base, int64_t now)
{
	struct recheck_stage *stage = CONTAINER_OF(base, struct recheck_stage, stage);
	struct recheck_ctx *ctx;

	coherence_checker_tick(&stage->checker, now);
	while ((ctx = TAILQ_FIRST(&stage->waiting)) != NULL && now >= ctx->wake_at) {
		TAILQ_REMOVE(&stage->waiting, ctx, entry);
		ctx->resends = 0;
		resend_call(ctx, NODE_ANY);
	}
}

static void
destroy(struct stage *base)
{
	struct recheck_stage *stage = CONTAINER_OF(base, struct recheck_stage, stage);
	struct recheck_ctx *ctx, *next;

	coherence_checker_stop(&stage->checker);
	for (ctx = TAILQ_FIRST(&stage->waiting); ctx != NULL; ctx = next) {
		next = TAILQ_NEXT(ctx, entry);
		complete_request(ctx, OUTCOME_STOPPED);
	}
	free(stage);
}

struct stage *
recheck_stage_new(struct coherence *coherence, struct link_selector *selector, struct stage *next)
{
	struct recheck_stage *stage = NEW(struct recheck_stage);

	stage->stage =
		(struct stage){ .submit = submit, .tick = tick, .destroy = destroy, .next = next };
	stage->coherence = coherence;
	stage->selector = selector;
	stage->checker = (struct coherence_checker){ .coherence = coherence, .next = next };
	TAILQ_INIT(&stage->waiting);
	return &stage->stage;
}
