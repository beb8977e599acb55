#include "proxy/meta/meta_stage.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "nfs/version.h"
#include "proxy/core/meta_clock.h"
#include "proxy/core/waitq.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/counter.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/import_prep.h"

/* Background work beyond these limits is skipped, which only costs misses. */
#define MAX_LISTINGS 16
#define MAX_REVALIDATIONS 4096

/* The queue of revalidations is unsorted, so it is scanned less often than the stage ticks. */
#define SCAN_INTERVAL (50 * MILLISECOND)
#define FSINFO_INTERVAL SECOND

struct meta_stage {
	struct stage stage;
	struct meta_stage_params params;
	struct waitq *waitq;
	LIST_HEAD(, meta_side_call) access_checks; /* those whose parent still waits */
	bool no_readdirplus;                       /* the NAS has rejected READDIRPLUS */

	unsigned listing_count;
	TAILQ_HEAD(, meta_revalidation) revalidations;
	unsigned revalidation_count; /* queued or in flight */
	int64_t scanned_at;
	int64_t next_fsinfo_at; /* INT64_MAX while an FSINFO is in flight */
};

/*
 * A meta_side_call is a call that the stage makes itself. It passes through the stage, so that its
 * reply is cached. It has a copy of the handle, because it may outlive the request that caused it.
 */
struct meta_side_call {
	LIST_ENTRY(meta_side_call) entry;
	struct meta_stage *stage;
	struct request *request;
	struct request *parent; /* the request that waits for it; or NULL */
	struct handle handle;
};

/* A meta_revalidation is a GETATTR of a directory, to be sent at `due`. */
struct meta_revalidation {
	TAILQ_ENTRY(meta_revalidation) entry;
	int64_t due;
	struct handle dir;
	struct credential caller;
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

/* A meta_miss_state says what serve() has tried for a request, so that it does so only once. */
enum meta_miss_state {
	META_FIRST_TRY,
	META_AFTER_WAIT,
	META_AFTER_DIR_CHECK,
};

void
meta_note_root(const struct export *export, struct meta_export *meta_export)
{
	if (export->identified) {
		nfs_fh3 root = export_root_handle(export);

		metacache_set_root(meta_export, &root);
	}
}

static struct meta_side_call *
new_side_call(struct meta_stage *stage, struct request *request, nfs_fh3 handle)
{
	struct meta_side_call *side = NEW(struct meta_side_call);

	side->stage = stage;
	side->request = request;
	handle_set(&side->handle, &handle);
	request->call.args.handle = handle_view(&side->handle);
	request->bypass_cache = true;
	request->import = IMPORT_ALLOWED;
	return side;
}

static void
send_side_call(struct meta_side_call *side, request_callback *done)
{
	request_submit(side->request, &side->stage->stage, done, side);
}

static void
free_side_call(struct meta_side_call *side)
{
	request_free(side->request);
	free(side);
}

/* Returns the in-flight key that keeps two workers from listing the same directory. */
static uint64_t
listing_key(const struct meta_stage *stage, const nfs_fh3 *dir)
{
	return handle_hash(dir) ^ (uintptr_t)stage->params.meta_export;
}

/* Sets the arguments for the next page. Returns false at the end, or if the cookie is stuck. */
static bool
advance_cookie(struct request *request)
{
	READDIRPLUS3args *args = &request->call.args.readdirplus;
	const struct listing *listing = &request->reply.results.listing;
	uint64_t start = args->cookie;
	struct listing_cursor cursor;
	struct listing_entry entry;

	listing_open(&cursor, listing, true);
	while (listing_next(&cursor, &entry))
		args->cookie = entry.cookie;
	memcpy(args->cookieverf, listing->verifier, sizeof(args->cookieverf));
	return !cursor.eof && args->cookie != start;
}

static void
on_listing_page(struct request *request, void *context)
{
	struct meta_side_call *side = context;
	struct meta_stage *stage = side->stage;

	if (request_succeeded(request) && request->page_cached && advance_cookie(request)) {
		request_reset(request);
		send_side_call(side, on_listing_page);
		return;
	}
	inflight_end(stage->params.inflight, listing_key(stage, &request->call.args.handle));
	stage->listing_count--;
	free_side_call(side);
}

static void
list_in_background(struct meta_stage *stage, const struct call *cause)
{
	struct request *request;

	if (stage->no_readdirplus || stage->listing_count == MAX_LISTINGS ||
	    !inflight_try_begin(stage->params.inflight, listing_key(stage, &cause->args.handle)))
		return;
	stage->listing_count++;
	request = request_new(NFS3_READDIRPLUS, &cause->caller);
	request->call.args.readdirplus.dircount = LISTING_PAGE_SIZE;
	request->call.args.readdirplus.maxcount = LISTING_PAGE_SIZE;
	send_side_call(new_side_call(stage, request, cause->args.handle), on_listing_page);
}

static void
on_background_reply(struct request *request, void *context)
{
	struct meta_side_call *side = context;

	if (request->call.proc->id == NFS3_FSINFO)
		side->stage->next_fsinfo_at = meta_now() + FSINFO_INTERVAL;
	else
		side->stage->revalidation_count--;
	free_side_call(side);
}

static void
fetch_time_delta(struct meta_stage *stage, const struct call *cause)
{
	if (meta_now() < stage->next_fsinfo_at)
		return;
	stage->next_fsinfo_at = INT64_MAX;
	send_side_call(
		new_side_call(stage, request_new(NFS3_FSINFO, &cause->caller), cause->args.handle),
		on_background_reply);
}

static void
queue_revalidation(struct meta_stage *stage, const struct meta_hints *hints,
		   const struct credential *caller)
{
	struct meta_revalidation *queued;

	if (stage->revalidation_count == MAX_REVALIDATIONS)
		return;
	queued = must(malloc(sizeof(*queued)));
	queued->due = hints->revalidate_at;
	queued->dir = hints->dir;
	queued->caller = *caller;
	TAILQ_INSERT_TAIL(&stage->revalidations, queued, entry);
	stage->revalidation_count++;
}

static void
send_due_revalidations(struct meta_stage *stage, int64_t now)
{
	struct meta_revalidation *queued, *next;

	if (now - stage->scanned_at < SCAN_INTERVAL)
		return;
	stage->scanned_at = now;
	for (queued = TAILQ_FIRST(&stage->revalidations); queued != NULL; queued = next) {
		next = TAILQ_NEXT(queued, entry);
		if (now < queued->due)
			continue;
		TAILQ_REMOVE(&stage->revalidations, queued, entry);
		send_side_call(new_side_call(stage, request_new(NFS3_GETATTR, &queued->caller),
					     handle_view(&queued->dir)),
			       on_background_reply);
		free(queued);
	}
}

static void
describe_object(const struct meta_stage *stage, struct request *request)
{
	struct request_object *object = &request->object;
	fattr3 attributes;

	object->known = metacache_peek(stage->params.meta_export, &request->call, &attributes,
				       &object->wants_attributes, meta_now());
	if (object->known) {
		object->fsid = attributes.fsid;
		object->size = attributes.size;
		object->version = version_hash(&attributes);
	}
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

	if (request->call.proc->id == NFS3_WRITE)
		describe_object(stage, request);
	metacache_begin_mutation(stage->params.meta_export, &request->call);
	request_want_name_handles(request);
	request_submit(request, stage->stage.next, on_mutation_reply, ctx);
}

static void
insert_reply(struct meta_call *ctx, struct request *request)
{
	struct meta_stage *stage = ctx->stage;
	enum meta_insert_result result;

	if (request->outcome != OUTCOME_REPLIED || request->imported)
		return;
	meta_note_root(stage->params.export, stage->params.meta_export);
	result = metacache_insert(stage->params.meta_export, &request->call, &request->reply,
				  ctx->sent_at, meta_now());
	request->page_cached = result != META_INSERT_NOT_CACHED;
	if (result == META_INSERT_WANTS_LISTING)
		list_in_background(stage, &request->call);
	if (nas_clock_needs_time_delta(stage->params.export->clock) && request_succeeded(request))
		fetch_time_delta(stage, &request->call);
}

static void
on_reply(struct request *request, void *context)
{
	insert_reply(context, request);
	finish_call(context, request);
}

static void
on_readdir_reply(struct request *request, void *context)
{
	struct meta_call *ctx = context;
	nfsstat3 status = reply_status(&request->reply);
	bool plain = ctx->original.proc->id == NFS3_READDIR;

	insert_reply(ctx, request);
	request->call.proc = ctx->original.proc;
	request->call.args.readdirplus = ctx->original.args;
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
	if (!hints->use_large_page || stage->no_readdirplus ||
	    (!plain && size >= LISTING_PAGE_SIZE)) {
		request_submit(request, stage->stage.next, on_reply, ctx);
		return;
	}
	ctx->original.proc = request->call.proc;
	ctx->original.args = *args;
	request->call.proc = &procs[NFS3_READDIRPLUS];
	args->dircount = args->maxcount = LISTING_PAGE_SIZE;
	request_submit(request, stage->stage.next, on_readdir_reply, ctx);
}

static void
forward(struct meta_stage *stage, struct request *request, const struct meta_hints *hints,
	uint64_t key)
{
	struct meta_call *ctx = new_call(stage, key);

	describe_object(stage, request);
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

static void
on_prepared(struct request *request, void *stage)
{
	if (request->outcome == OUTCOME_STOPPED)
		request_complete(request, OUTCOME_STOPPED);
	else
		serve(stage, request, META_AFTER_DIR_CHECK);
}

static void
on_dir_checked(struct request *request, void *context)
{
	struct meta_side_call *check = context;

	if (request->outcome == OUTCOME_REPLIED &&
	    !request_propagate_jukebox(request, check->parent))
		serve(check->stage, check->parent, META_AFTER_DIR_CHECK);
	else
		request_complete(check->parent, request->outcome);
	free_side_call(check);
}

/*
 * Sends the small call that `hints` asks for, and then retries `parent` in the cache. One ACCESS
 * revalidates both a directory and the caller's right to list it. One GETATTR of a directory
 * revalidates all files in it, and it passes through serve() so that identical ones are coalesced.
 */
static void
check_dir(struct meta_stage *stage, struct request *parent, const struct meta_hints *hints)
{
	struct request *child =
		request_child(parent, hints->send_access ? NFS3_ACCESS : NFS3_GETATTR);
	struct meta_side_call *check = new_side_call(stage, child,
						     hints->send_access ? parent->call.args.handle
									: handle_view(&hints->dir));

	check->parent = parent;
	if (hints->send_access)
		child->call.args.access.access = DIR_ACCESS;
	else
		child->bypass_cache = false;
	send_side_call(check, on_dir_checked);
}

static struct request *
detach_parent(struct meta_side_call *check)
{
	struct request *parent = check->parent;

	LIST_REMOVE(check, entry);
	check->parent = NULL;
	return parent;
}

static void
on_access_checked(struct request *access, void *context)
{
	struct meta_side_call *check = context;

	if (check->parent != NULL) {
		struct request *parent = detach_parent(check);

		reply_move(&parent->reply, &access->reply);
		parent->jukebox_delay = access->jukebox_delay;
		parent->trace.source = access->trace.source;
		parent->trace.link = access->trace.link;
		request_complete(parent, access->outcome);
	}
	free_side_call(check);
}

/*
 * Asks the NAS again for an ACCESS whose cached reply, which `parent` holds, allows reading but
 * denies something else. If all links go down first, tick() gives the client the cached reply, so
 * that it can still open cached files.
 */
static void
check_access(struct meta_stage *stage, struct request *parent)
{
	struct meta_side_call *check =
		new_side_call(stage, request_child(parent, NFS3_ACCESS), parent->call.args.handle);

	check->parent = parent;
	check->request->import = IMPORT_NEVER;
	check->request->call.args.access.access = parent->call.args.access.access;
	LIST_INSERT_HEAD(&stage->access_checks, check, entry);
	send_side_call(check, on_access_checked);
}

/* Answers `request` from the cache, or else takes the next step for a miss. */
static void
serve(struct meta_stage *stage, struct request *request, enum meta_miss_state state)
{
	struct meta_hints hints;
	uint64_t key = 0;
	int64_t now = state == META_FIRST_TRY ? request_arrival(request) : clock_now();

	if (metacache_lookup(stage->params.meta_export, &request->call, &request->reply, &hints,
			     meta_time(now))) {
		if (hints.only_if_offline && stage->params.export->links.up_since != 0) {
			counter_add(&stage->params.counters->misses, 1);
			request->trace.miss = MISS_NO_ACCESS;
			check_access(stage, request);
			return;
		}
		counter_add(&stage->params.counters->hits, 1);
		if (hints.revalidate_at != 0)
			queue_revalidation(stage, &hints, &request->call.caller);
		request->fetched_indirectly |= state != META_FIRST_TRY;
		request->trace.source = SOURCE_METADATA;
		request_complete(request, OUTCOME_REPLIED);
		return;
	}
	request->trace.miss = (uint8_t)hints.miss;
	if (stage->params.imports && state < META_AFTER_DIR_CHECK &&
	    import_prep_start(&stage->stage, &stage->params, stage->waitq, request, on_prepared))
		return;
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
		counter_add(&stage->params.counters->misses, 1);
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

	(void)now;
	while (stage->params.export->links.up_since == 0 && !LIST_EMPTY(&stage->access_checks)) {
		struct request *parent = detach_parent(LIST_FIRST(&stage->access_checks));

		parent->trace.source = SOURCE_METADATA;
		request_complete(parent, OUTCOME_REPLIED);
	}
	send_due_revalidations(stage, meta_now());
}

static void
destroy(struct stage *base)
{
	struct meta_stage *stage = CONTAINER_OF(base, struct meta_stage, stage);
	struct meta_revalidation *queued, *next;

	waitq_free(stage->waitq);
	for (queued = TAILQ_FIRST(&stage->revalidations); queued != NULL; queued = next) {
		next = TAILQ_NEXT(queued, entry);
		free(queued);
	}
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
	TAILQ_INIT(&stage->revalidations);
	return &stage->stage;
}
