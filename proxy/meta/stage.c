#include "proxy/meta/stage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/base/memory.h"
#include "proxy/meta/errands.h"
#include "proxy/meta/lobby.h"
#include "proxy/meta/meta.h"
#include "proxy/meta/refusals.h"

/* All that Linux's client asks about a directory. */
#define DIRECTORY_ACCESS                                                                           \
	(ACCESS3_READ | ACCESS3_LOOKUP | ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE)

struct meta_stage {
	struct stage stage;
	struct meta_stage_parts parts;
	struct lobby *lobby;
	struct errands *errands;
	struct stage *refusals;
	bool lacks_plus; /* the NAS does not do READDIRPLUS */
};

/* A request's trip to the NAS. */
struct trip {
	struct meta_stage *stage;
	int64_t sent_at;
	uint64_t flight; /* that it leads; or 0 */
	union {
		struct handle named[2];
		struct {
			const struct proc *proc;
			READDIRPLUS3args args; /* READDIR's fit in them */
		} asked;                       /* by the client, for a listing */
	};
};

/* What has been done for a miss so far. */
enum effort {
	EFFORT_NONE,
	EFFORT_WAITED,
	EFFORT_ASKED,
};

void
meta_note_root(const struct export *export, struct volume *volume)
{
	if (export->identified) {
		nfs_fh3 root = handle_view(&export->root.handle);

		metacache_set_root(volume, &root);
	}
}

static void
count(_Atomic uint64_t *counter)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

static struct trip *
new_trip(struct meta_stage *stage, uint64_t flight)
{
	struct trip *trip = NEW(struct trip);

	trip->stage = stage;
	trip->flight = flight;
	trip->sent_at = meta_now();
	return trip;
}

static void
end_trip(struct trip *trip, struct request *request)
{
	if (trip->flight != 0)
		flights_land(trip->stage->parts.flights, trip->flight);
	free(trip);
	request_complete(request, request->outcome);
}

static void
on_changed(struct request *request, void *context)
{
	struct trip *trip = context;
	const struct meta_stage_parts *parts = &trip->stage->parts;

	meta_note_root(parts->export, parts->volume);
	metacache_end_change(parts->volume, &request->call,
			     request->outcome == OUTCOME_REPLIED ? &request->reply : NULL,
			     request->name_handles, trip->sent_at, meta_now());
	if (request->name_handles == trip->named)
		request->name_handles = NULL;
	end_trip(trip, request);
}

static void
send_change(struct meta_stage *stage, struct request *request)
{
	struct trip *trip = new_trip(stage, 0);

	metacache_begin_change(stage->parts.volume, &request->call);
	if (request->name_handles == NULL)
		request->name_handles = trip->named;
	request_submit(request, stage->stage.next, on_changed, trip);
}

static void
learn(struct trip *trip, struct request *request)
{
	struct meta_stage *stage = trip->stage;
	enum lesson lesson;

	if (request->outcome != OUTCOME_REPLIED)
		return;
	meta_note_root(stage->parts.export, stage->parts.volume);
	lesson = metacache_learn(stage->parts.volume, &request->call, &request->reply,
				 trip->sent_at, meta_now());
	request->cached = lesson != LESSON_NOT_KEPT;
	if (lesson == LESSON_LIST_DIRECTORY && !stage->lacks_plus)
		errands_list(stage->errands, &request->call);
	if (nas_clock_needs_time_delta(stage->parts.export->clock) && request_succeeded(request))
		errands_ask_fsinfo(stage->errands, &request->call, meta_now());
}

static void
on_reply(struct request *request, void *context)
{
	learn(context, request);
	end_trip(context, request);
}

static void
restore_call(const struct trip *trip, struct request *request)
{
	request->call.proc = trip->asked.proc;
	request->call.args.readdirplus = trip->asked.args;
}

static void
on_page(struct request *request, void *context)
{
	struct trip *trip = context;
	nfsstat3 status = reply_status(&request->reply);
	bool plain = trip->asked.proc->id == NFS3_READDIR;

	learn(trip, request);
	restore_call(trip, request);
	if (request->outcome == OUTCOME_REPLIED && plain && status != NFS3_OK) {
		/* The client gets the NAS's answer to what it asked. */
		trip->stage->lacks_plus |= status == NFS3ERR_NOTSUPP ||
					   request->reply.rpc.verdict == VERDICT_NO_PROCEDURE;
		request->xid = 0;
		request_submit(request, trip->stage->stage.next, on_reply, trip);
		return;
	}
	if (request_succeeded(request))
		reply_set_record(&request->reply,
				 must(listing_rewrite(&request->reply.results.listing, true, !plain,
						      call_payload(&request->call), NULL, NULL)));
	end_trip(trip, request);
}

/* A listing is fetched with its attributes and handles, and in large pages if it will be kept. */
static void
send_listing(struct trip *trip, struct request *request, const struct advice *advice)
{
	struct meta_stage *stage = trip->stage;
	READDIRPLUS3args *args = &request->call.args.readdirplus;
	uint32_t size = call_payload(&request->call);
	bool plain = request->call.proc->id == NFS3_READDIR;

	if (args->cookie != 0 && metacache_nas_cookie(args->cookie) == 0) {
		args->cookie = 0;
		memset(args->cookieverf, 0, sizeof(args->cookieverf));
	}
	if (!advice->read_more || stage->lacks_plus || (!plain && size >= META_PAGE_SIZE)) {
		request_submit(request, stage->stage.next, on_reply, trip);
		return;
	}
	trip->asked.proc = request->call.proc;
	trip->asked.args = *args;
	request->call.proc = &procs[NFS3_READDIRPLUS];
	args->dircount = args->maxcount = META_PAGE_SIZE;
	request_submit(request, stage->stage.next, on_page, trip);
}

static void
forward(struct meta_stage *stage, struct request *request, const struct advice *advice,
	uint64_t flight)
{
	struct trip *trip = new_trip(stage, flight);

	if (proc_lists(request->call.proc))
		send_listing(trip, request, advice);
	else
		request_submit(request, stage->stage.next, on_reply, trip);
}

static uint64_t
flight_of(const struct meta_stage *stage, const struct call *call)
{
	unsigned proc = call->proc->id;
	uint64_t parts[] = { (uintptr_t)stage->parts.volume, proc, handle_hash(&call->args.handle),
			     credential_hash(&call->caller), 0 };

	if (proc == NFS3_LOOKUP)
		parts[4] = XXH3_64bits(call->args.name.name, strlen(call->args.name.name));
	else if (proc == NFS3_ACCESS)
		parts[4] = call->args.access.access;
	else if (proc == PROC_GETACL)
		parts[4] = call->args.getacl.mask;
	else if (proc_lists(call->proc))
		parts[4] = call->args.readdir.cookie;
	return XXH3_64bits(parts, sizeof(parts)) | UINT64_C(1) << 63;
}

static void serve(struct meta_stage *stage, struct request *request, enum effort effort);

static void
on_woken(struct request *request, void *stage)
{
	if (request->outcome == OUTCOME_STOPPED)
		request_complete(request, OUTCOME_STOPPED);
	else
		serve(stage, request, EFFORT_WAITED);
}

struct inquiry {
	struct meta_stage *stage;
	struct request *cause;
	struct handle directory;
	struct request request;
};

static void
on_inquired(struct request *request, void *context)
{
	struct inquiry *inquiry = context;

	if (request->outcome == OUTCOME_REPLIED &&
	    !request_propagate_jukebox(request, inquiry->cause))
		serve(inquiry->stage, inquiry->cause, EFFORT_ASKED);
	else
		request_complete(inquiry->cause, request->outcome);
	request_clear(request);
	free(inquiry);
}

/*
 * One ACCESS renews both a directory's version and the caller's right to its listing. One GETATTR
 * of a directory renews all the files in it, and equal ones wait for the first.
 */
static void
inquire(struct meta_stage *stage, struct request *cause, const struct advice *advice)
{
	struct inquiry *inquiry = NEW(struct inquiry);
	struct call *call = &inquiry->request.call;

	inquiry->stage = stage;
	inquiry->cause = cause;
	call->caller = cause->call.caller;
	if (advice->ask_access) {
		call->proc = &procs[NFS3_ACCESS];
		call->args.access = (ACCESS3args){ cause->call.args.handle, DIRECTORY_ACCESS };
		inquiry->request.bypass_cache = true;
	} else {
		inquiry->directory = advice->directory;
		call->proc = &procs[NFS3_GETATTR];
		call->args.handle = handle_view(&inquiry->directory);
	}
	request_inherit_limits(&inquiry->request, cause);
	request_submit(&inquiry->request, &stage->stage, on_inquired, inquiry);
}

static void
serve(struct meta_stage *stage, struct request *request, enum effort effort)
{
	struct advice advice;
	uint64_t flight = 0;

	if (metacache_answer(stage->parts.volume, &request->call, &request->reply, &advice,
			     meta_now())) {
		if (advice.only_in_outage && stage->parts.export->links.up_since != 0) {
			count(&stage->parts.counters->misses);
			request->trace.miss = MISS_NO_ACCESS;
			request_submit(request, stage->refusals, NULL, NULL);
			return;
		}
		count(&stage->parts.counters->hits);
		if (advice.check_at != 0)
			errands_check(stage->errands, &advice.directory, &request->call.caller,
				      advice.check_at);
		request->cached = true;
		request->fetched_indirectly |= effort != EFFORT_NONE;
		request->trace.source = SOURCE_METADATA;
		request_complete(request, OUTCOME_REPLIED);
		return;
	}
	request->trace.miss = (uint8_t)advice.miss;
	if ((advice.ask_access || advice.ask_directory) && effort < EFFORT_ASKED) {
		inquire(stage, request, &advice);
		return;
	}
	if (advice.share && effort == EFFORT_NONE) {
		flight = flight_of(stage, &request->call);
		if (lobby_wait(stage->lobby, flight, request, on_woken, stage))
			return;
	}
	if (!advice.as_is)
		count(&stage->parts.counters->misses);
	forward(stage, request, &advice, flight);
}

static void
submit(struct stage *base, struct request *request)
{
	struct meta_stage *stage = CONTAINER_OF(base, struct meta_stage, stage);
	unsigned proc = request->call.proc->id;

	if (proc_mutates(request->call.proc))
		send_change(stage, request);
	else if (request->bypass_cache || proc == NFS3_READ || proc == NFS3_COMMIT ||
		 proc == NFS3_FSSTAT)
		forward(stage, request, &(struct advice){ 0 }, 0);
	else
		serve(stage, request, EFFORT_NONE);
}

static void
tick(struct stage *base, int64_t now)
{
	struct meta_stage *stage = CONTAINER_OF(base, struct meta_stage, stage);

	stage->refusals->tick(stage->refusals, now);
	errands_tick(stage->errands, meta_now());
}

static void
destroy(struct stage *base)
{
	struct meta_stage *stage = CONTAINER_OF(base, struct meta_stage, stage);

	lobby_free(stage->lobby);
	errands_free(stage->errands);
	stage->refusals->destroy(stage->refusals);
	free(stage);
}

struct stage *
meta_stage_new(struct meta_stage_parts parts, struct event_base *base, struct stage *next)
{
	struct meta_stage *stage = NEW(struct meta_stage);

	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->parts = parts;
	stage->lobby = lobby_new(base, parts.flights);
	stage->refusals = refusals_stage_new(&parts.export->links, &stage->stage);
	stage->errands = errands_new(&stage->stage, parts.volume, parts.flights);
	return &stage->stage;
}
