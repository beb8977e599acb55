#include "proxy/meta/meta_stage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/core/waitq.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/access_stage.h"
#include "proxy/meta/meta.h"
#include "proxy/meta/meta_background.h"

/* The Linux client asks for all these bits in an ACCESS of a directory. */
#define DIR_ACCESS                                                                                 \
	(ACCESS3_READ | ACCESS3_LOOKUP | ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE)

struct meta_stage {
	struct stage stage;
	struct meta_stage_params params;
	struct waitq *waitq;
	struct meta_background *background;
	struct stage *access_stage;
	bool no_readdirplus; /* the NAS has rejected READDIRPLUS */
};

/* A meta_call is the stage's state for a request that it has passed on to the NAS. */
struct meta_call {
	struct meta_stage *stage;
	int64_t sent_at;
	uint64_t inflight_key; /* to end on completion; or 0 */
	struct {
		const struct proc *proc;
		READDIRPLUS3args args; /* READDIR's arguments fit too */
	} original;                    /* the client's call, if send_readdir() replaced it */
};

/*
 * A meta_miss_state says what was already tried for a request, so that serve() tries each step
 * once.
 */
enum meta_miss_state {
	META_FIRST_TRY,
	META_AFTER_WAIT,
	META_AFTER_DIR_CHECK,
};

void
meta_note_root(const struct export *export, struct meta_export *meta_export)
{
	if (export->identified) {
		nfs_fh3 root = handle_view(&export->root.handle);

		metacache_set_root(meta_export, &root);
	}
}

/* Only one thread writes a counter, so this needs no locked instruction. */
static void
increment(_Atomic uint64_t *counter)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

static struct meta_call *
new_call(struct meta_stage *stage, uint64_t key)
{
	struct meta_call *ctx = NEW(struct meta_call);

	ctx->stage = stage;
	ctx->inflight_key = key;
	ctx->sent_at = meta_now();
	return ctx;
}

static void
finish_call(struct meta_call *ctx, struct request *request)
{
	if (ctx->inflight_key != 0)
		inflight_end(ctx->stage->params.inflight, ctx->inflight_key);
	free(ctx);
	request_complete(request, request->outcome);
}

static void
on_mutation_reply(struct request *request, void *context)
{
	struct meta_call *ctx = context;
	const struct meta_stage_params *params = &ctx->stage->params;

	meta_note_root(params->export, params->meta_export);
	metacache_end_mutation(params->meta_export, &request->call,
			       request->outcome == OUTCOME_REPLIED ? &request->reply : NULL,
			       request->mutation.name_handles, ctx->sent_at, meta_now());
	finish_call(ctx, request);
}

static void
send_mutation(struct meta_stage *stage, struct request *request)
{
	struct meta_call *ctx = new_call(stage, 0);

	metacache_begin_mutation(stage->params.meta_export, &request->call);
	request_want_name_handles(request);
	request_submit(request, stage->stage.next, on_mutation_reply, ctx);
}

static void
insert_reply(struct meta_call *ctx, struct request *request)
{
	struct meta_stage *stage = ctx->stage;
	enum meta_insert_result result;

	if (request->outcome != OUTCOME_REPLIED)
		return;
	meta_note_root(stage->params.export, stage->params.meta_export);
	result = metacache_insert(stage->params.meta_export, &request->call, &request->reply,
				  ctx->sent_at, meta_now());
	request->page_cached = result != META_INSERT_NOT_CACHED;
	if (result == META_INSERT_WANTS_LISTING && !stage->no_readdirplus)
		meta_background_list(stage->background, &request->call);
	if (nas_clock_needs_time_delta(stage->params.export->clock) && request_succeeded(request))
		meta_background_fsinfo(stage->background, &request->call, meta_now());
}

static void
on_reply(struct request *request, void *context)
{
	insert_reply(context, request);
	finish_call(context, request);
}

static void
restore_call(const struct meta_call *ctx, struct request *request)
{
	request->call.proc = ctx->original.proc;
	request->call.args.readdirplus = ctx->original.args;
}

static void
on_readdir_reply(struct request *request, void *context)
{
	struct meta_call *ctx = context;
	nfsstat3 status = reply_status(&request->reply);
	bool plain = ctx->original.proc->id == NFS3_READDIR;

	insert_reply(ctx, request);
	restore_call(ctx, request);
	if (request->outcome == OUTCOME_REPLIED && plain && status != NFS3_OK) {
		/* Resend the READDIR, so that the client gets the NAS's reply to its own call. */
		ctx->stage->no_readdirplus |= status == NFS3ERR_NOTSUPP ||
					      request->reply.rpc.result == RPC_RESULT_PROC_UNAVAIL;
		request_reset(request);
		request_submit(request, ctx->stage->stage.next, on_reply, ctx);
		return;
	}
	if (request_succeeded(request))
		reply_set_record(
			&request->reply,
			must(listing_rewrite(&request->reply.results.listing, true, !plain,
					     call_payload_size(&request->call), NULL, NULL)));
	finish_call(ctx, request);
}

/*
 * Sends a READDIR or READDIRPLUS. If the listing will be cached, the call becomes a large
 * READDIRPLUS, and on_readdir_reply() cuts the reply down to what the client asked for. The NAS
 * does not know our local cookies, so such a cookie restarts the listing.
 */
static void
send_readdir(struct meta_call *ctx, struct request *request, const struct meta_hints *hints)
{
	struct meta_stage *stage = ctx->stage;
	READDIRPLUS3args *args = &request->call.args.readdirplus;
	uint32_t size = call_payload_size(&request->call);
	bool plain = request->call.proc->id == NFS3_READDIR;

	if (args->cookie != 0 && metacache_nas_cookie(args->cookie) == 0) {
		args->cookie = 0;
		memset(args->cookieverf, 0, sizeof(args->cookieverf));
	}
	if (!hints->use_large_page || stage->no_readdirplus || (!plain && size >= META_PAGE_SIZE)) {
		request_submit(request, stage->stage.next, on_reply, ctx);
		return;
	}
	ctx->original.proc = request->call.proc;
	ctx->original.args = *args;
	request->call.proc = &procs[NFS3_READDIRPLUS];
	args->dircount = args->maxcount = META_PAGE_SIZE;
	request_submit(request, stage->stage.next, on_readdir_reply, ctx);
}

static void
forward(struct meta_stage *stage, struct request *request, const struct meta_hints *hints,
	uint64_t key)
{
	struct meta_call *ctx = new_call(stage, key);

	if (proc_is_readdir(request->call.proc))
		send_readdir(ctx, request, hints);
	else
		request_submit(request, stage->stage.next, on_reply, ctx);
}

/* Returns a hash that is equal for identical calls from the same credential. It is never 0. */
static uint64_t
inflight_key(const struct meta_stage *stage, const struct call *call)
{
	unsigned proc = call->proc->id;
	uint64_t words[] = { (uintptr_t)stage->params.meta_export, proc,
			     handle_hash(&call->args.handle), credential_hash(&call->caller), 0 };

	if (proc == NFS3_LOOKUP)
		words[4] = XXH3_64bits(call->args.name.name, strlen(call->args.name.name));
	else if (proc == NFS3_ACCESS)
		words[4] = call->args.access.access;
	else if (proc == PROC_GETACL)
		words[4] = call->args.getacl.mask;
	else if (proc_is_readdir(call->proc))
		words[4] = call->args.readdir.cookie;
	return XXH3_64bits(words, sizeof(words)) | UINT64_C(1) << 63;
}

static void serve(struct meta_stage *stage, struct request *request, enum meta_miss_state state);

static void
on_woken(struct request *request, void *stage)
{
	if (request->outcome == OUTCOME_STOPPED)
		request_complete(request, OUTCOME_STOPPED);
	else
		serve(stage, request, META_AFTER_WAIT);
}

/* A meta_dir_check is the state of the call that check_dir() sends for `parent`. */
struct meta_dir_check {
	struct meta_stage *stage;
	struct request *parent;
	struct handle dir;
};

static void
on_dir_checked(struct request *request, void *context)
{
	struct meta_dir_check *check = context;

	if (request->outcome == OUTCOME_REPLIED &&
	    !request_propagate_jukebox(request, check->parent))
		serve(check->stage, check->parent, META_AFTER_DIR_CHECK);
	else
		request_complete(check->parent, request->outcome);
	request_free(request);
	free(check);
}

/*
 * Sends the small call that `hints` asks for, and then retries `parent` in the cache. One ACCESS
 * revalidates both a directory and the caller's right to list it. One GETATTR of a directory
 * revalidates all files in it, and it passes through serve() so that identical ones are coalesced.
 */
static void
check_dir(struct meta_stage *stage, struct request *parent, const struct meta_hints *hints)
{
	struct meta_dir_check *check = NEW(struct meta_dir_check);
	struct request *child =
		request_child(parent, hints->send_access ? NFS3_ACCESS : NFS3_GETATTR);

	check->stage = stage;
	check->parent = parent;
	if (hints->send_access) {
		child->call.args.access = (ACCESS3args){ parent->call.args.handle, DIR_ACCESS };
		child->bypass_cache = true;
	} else {
		check->dir = hints->dir;
		child->call.args.handle = handle_view(&check->dir);
	}
	request_submit(child, &stage->stage, on_dir_checked, check);
}

/* Answers `request` from the cache, or else takes the next step for a miss. */
static void
serve(struct meta_stage *stage, struct request *request, enum meta_miss_state state)
{
	struct meta_hints hints;
	uint64_t key = 0;

	if (metacache_lookup(stage->params.meta_export, &request->call, &request->reply, &hints,
			     meta_now())) {
		if (hints.only_if_offline && stage->params.export->links.up_since != 0) {
			increment(&stage->params.counters->misses);
			request->trace.miss = MISS_NO_ACCESS;
			request_submit(request, stage->access_stage, NULL, NULL);
			return;
		}
		increment(&stage->params.counters->hits);
		if (hints.revalidate_at != 0)
			meta_background_revalidate(stage->background, &hints.dir,
						   &request->call.caller, hints.revalidate_at);
		request->fetched_indirectly |= state != META_FIRST_TRY;
		request->trace.source = SOURCE_METADATA;
		request_complete(request, OUTCOME_REPLIED);
		return;
	}
	request->trace.miss = (uint8_t)hints.miss;
	if ((hints.send_access || hints.send_dir_getattr) && state < META_AFTER_DIR_CHECK) {
		check_dir(stage, request, &hints);
		return;
	}
	if (hints.coalesce && state == META_FIRST_TRY) {
		key = inflight_key(stage, &request->call);
		if (waitq_wait_or_begin(stage->waitq, key, request, on_woken, stage))
			return;
	}
	if (!hints.uncached)
		increment(&stage->params.counters->misses);
	forward(stage, request, &hints, key);
}

static void
submit(struct stage *base, struct request *request)
{
	struct meta_stage *stage = CONTAINER_OF(base, struct meta_stage, stage);
	unsigned proc = request->call.proc->id;

	if (proc_mutates(request->call.proc))
		send_mutation(stage, request);
	else if (request->bypass_cache || proc == NFS3_READ || proc == NFS3_COMMIT ||
		 proc == NFS3_FSSTAT)
		forward(stage, request, &(struct meta_hints){ 0 }, 0);
	else
		serve(stage, request, META_FIRST_TRY);
}

static void
tick(struct stage *base, int64_t now)
{
	struct meta_stage *stage = CONTAINER_OF(base, struct meta_stage, stage);

	stage->access_stage->tick(stage->access_stage, now);
	meta_background_tick(stage->background, meta_now());
}

static void
destroy(struct stage *base)
{
	struct meta_stage *stage = CONTAINER_OF(base, struct meta_stage, stage);

	waitq_free(stage->waitq);
	meta_background_free(stage->background);
	stage->access_stage->destroy(stage->access_stage);
	free(stage);
}

struct stage *
meta_stage_new(struct meta_stage_params params, struct mailbox *mailbox, struct stage *next)
{
	struct meta_stage *stage = NEW(struct meta_stage);

	stage->stage =
		(struct stage){ .submit = submit, .tick = tick, .destroy = destroy, .next = next };
	stage->params = params;
	stage->waitq = waitq_new(mailbox, params.inflight);
	stage->access_stage = access_stage_new(&params.export->links, &stage->stage);
	stage->background = meta_background_new(&stage->stage, params.meta_export, params.inflight);
	return &stage->stage;
}
