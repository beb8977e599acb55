#include "proxy/writes/replay_stage.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/fence/abandoned.h"
#include "proxy/fence/known_names.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/random.h"
#include "proxy/writes/atime_stage.h"
#include "proxy/writes/known_names_stage.h"
#include "proxy/writes/late_create.h"

/* If the LOOKUPs for evidence fail, they are repeated this often, at this interval. */
#define LOOKUP_MAX_TRIES 4
#define LOOKUP_RETRY_DELAY (500 * MILLISECOND)

#define FENCE_POLL_INTERVAL (20 * MILLISECOND)

/* A REMOVE or RMDIR waits this long for the reply of a silent node before it is sent again. */
#define REMOVE_RETRY_DELAY (2 * SECOND)

/* The data of held WRITEs may be 1/16 of `buffers`. Each is charged twice, so they take 1/8. */
#define HELD_BYTES_DIVISOR 16

struct replay_stage {
	struct stage stage;
	const struct export *export;
	struct fences *fences;
	struct held_calls *held;
	struct journal *journal;
	const struct mem_budget *budget;
	TAILQ_HEAD(replay_queue, replay_ctx) sleepers;
};

/* A replay_ctx lives until its request has completed and all abandoned copies have ended. */
struct replay_ctx {
	struct replay_stage *stage;
	struct request *request; /* NULL once it has completed */
	struct mutation_copies copies;
	struct held_mutation held;

	TAILQ_ENTRY(replay_ctx) entry; /* in `sleepers`, until `wake_at` */
	int64_t wake_at;
	void (*wake)(struct replay_ctx *);

	struct journal_entry journal_entry;
	uint32_t journal_index;
	int64_t abandoned_at; /* when the last attempt was abandoned */
	bool has_reply;       /* request->reply holds the reply to a retry */
	bool from_last_run;   /* the last run may have sent it */

	bool name_was_known; /* the first name was not looked up before the first attempt */
	wcc_attr known_dir;  /* the attributes that its directory was then known to have */

	struct name_lookup lookups[2];
	unsigned lookup_count, failed_lookups;
	bool was_fenced; /* an abandoned copy could still run when the LOOKUPs began */
};

static void send_attempt(struct replay_ctx *ctx);
static void look_up_names(struct replay_ctx *ctx);

static void
sleep_until(struct replay_ctx *ctx, int64_t time, void (*wake)(struct replay_ctx *))
{
	ctx->wake_at = time;
	ctx->wake = wake;
	TAILQ_INSERT_TAIL(&ctx->stage->sleepers, ctx, entry);
}

static void
free_if_done(struct replay_ctx *ctx)
{
	if (ctx->request == NULL && ctx->copies.open_count == 0)
		free(ctx);
}

/* Lists the mutation as held, and calls `wake` after FENCE_POLL_INTERVAL to check again. */
static void
wait_for_fence(struct replay_ctx *ctx, void (*wake)(struct replay_ctx *))
{
	held_calls_add(ctx->stage->held, &ctx->held);
	sleep_until(ctx, clock_now() + FENCE_POLL_INTERVAL, wake);
}

static void
complete_request(struct replay_ctx *ctx, enum request_outcome outcome)
{
	struct request *request = ctx->request;

	held_calls_remove(ctx->stage->held, &ctx->held);
	request->mutation.copies = NULL;
	ctx->request = NULL;
	free_if_done(ctx);
	request_complete(request, outcome);
}

static void
complete_stopped(struct replay_ctx *ctx)
{
	complete_request(ctx, OUTCOME_STOPPED);
}

static void
on_copy_ended(struct mutation_copies *copies)
{
	free_if_done(CONTAINER_OF(copies, struct replay_ctx, copies));
}

static enum own_fence_state
get_own_fences(struct replay_ctx *ctx, bool waiting)
{
	return fences_own_state(ctx->stage->fences, &ctx->copies.subject, waiting, clock_now());
}

static void
send_query(struct replay_ctx *ctx, unsigned proc, diropargs3 what, request_callback *callback)
{
	struct request *query = request_child(ctx->request, proc);

	query->call.args.name = what;
	query->is_internal = true; /* JUKEBOX would be no evidence, so the router must retry */
	request_submit(query, ctx->stage->stage.next, callback, ctx);
}

/*
 * Returns whether a RENAME may have moved another object than the one that its source was known to
 * be. The caches would then enter the wrong one under the new name.
 */
static bool
moved_unknown_object(struct replay_ctx *ctx)
{
	struct request *request = ctx->request;
	const pre_op_attr *before = reply_parts(&request->reply, request->call.proc).before[0];

	if (!ctx->name_was_known || request->call.proc->id != NFS3_RENAME ||
	    request->mutation.name_handles == NULL || reply_status(&request->reply) != NFS3_OK)
		return false;
	return !before->attributes_follow ||
	       memcmp(&before->pre_op_attr_u.attributes, &ctx->known_dir, sizeof(wcc_attr)) != 0;
}

static void
on_moved_object_reply(struct request *lookup, void *context)
{
	struct replay_ctx *ctx = context;

	ctx->request->mutation.name_handles[0] =
		request_succeeded(lookup) ? evidence_parse_lookup(&lookup->reply).handle
					  : (struct handle){ 0 };
	request_free(lookup);
	complete_request(ctx, OUTCOME_REPLIED);
}

/* Records request->reply in the journal, and completes the request with it. */
static void
complete_with_reply(struct replay_ctx *ctx)
{
	struct request *request = ctx->request;
	const nfs_fh3 *child = reply_parts(&request->reply, request->call.proc).child;
	struct journal_entry *entry = &ctx->journal_entry;

	entry->answered = true;
	entry->status = reply_status(&request->reply);
	entry->pre_state.before.handle.size = 0;
	if (child != NULL)
		handle_set(&entry->pre_state.before.handle, child);
	journal_end(ctx->stage->journal, ctx->journal_index, entry, clock_now());
	if (moved_unknown_object(ctx))
		send_query(ctx, NFS3_LOOKUP, request->call.args.rename.to, on_moved_object_reply);
	else
		complete_request(ctx, OUTCOME_REPLIED);
}

/*
 * Builds a reply with `status`, and with `child` as the handle of a new object. The reply has no
 * attributes, because those from before and after the call are unknown.
 */
static void
complete_with_status(struct replay_ctx *ctx, nfsstat3 status, const struct handle *child)
{
	struct request *request = ctx->request;
	struct reply *reply = &request->reply;

	reply_set_status(reply, status);
	if (status == NFS3_OK && proc_creates(request->call.proc) && child != NULL &&
	    child->size > 0) {
		post_op_fh3 *new_handle = &reply->results.create.CREATE3res_u.resok.obj;

		reply->record = must(buffer_copy(child->data, child->size));
		*new_handle = (post_op_fh3){ TRUE, { { { child->size, reply->record->data } } } };
	}
	complete_with_reply(ctx);
}

/* If an abandoned copy's reply has reported success, completes the request and returns true. */
static bool
complete_from_late_reply(struct replay_ctx *ctx)
{
	if (!ctx->copies.succeeded_late || ctx->request->call.proc->resend != RESEND_CHECKED)
		return false;
	complete_with_status(ctx, NFS3_OK, &ctx->copies.late_handle);
	return true;
}

static void
log_unknown_outcome(struct replay_ctx *ctx, nfsstat3 status)
{
	const struct export *export = ctx->stage->export;
	struct call *call = &ctx->request->call;
	const diropargs3 *where = call_name(call, 0);
	char server[ADDRESS_TEXT_SIZE] = "the NAS";

	if (ctx->copies.last_node != NODE_ANY) {
		union address address =
			linkset_address_of_node(&export->links, ctx->copies.last_node);

		if (address.any.sa_family != AF_UNSPEC)
			address_format(&address, server);
	}
	log_warning("%s: the reply from %s to %s of %s was lost, and nothing shows that it was "
		    "carried out; the client gets %s",
		    ESCAPED(export->config->name), server, call->proc->name,
		    where != NULL ? ESCAPED(where->name) : "a file", nfsstat3_to_str(status));
}

/* Passes on the retry's error, as there is no evidence that an earlier copy ran. */
static void
complete_with_retry_reply(struct replay_ctx *ctx)
{
	if (complete_from_late_reply(ctx))
		return;
	log_unknown_outcome(ctx, reply_status(&ctx->request->reply));
	complete_with_reply(ctx);
}

/* Frees `query`, which has shown whether the mutation is `done`, and completes the mutation. */
static void
complete_from_query(struct replay_ctx *ctx, struct request *query, bool done)
{
	bool stopped = query->outcome != OUTCOME_REPLIED;

	request_free(query);
	if (stopped)
		complete_stopped(ctx);
	else if (done)
		complete_with_status(ctx, NFS3_OK, &ctx->lookups[0].handle);
	else
		complete_with_retry_reply(ctx);
}

static void
on_readlink_reply(struct request *readlink, void *context)
{
	struct replay_ctx *ctx = context;
	const char *wanted = ctx->request->call.args.symlink.symlink.symlink_data;
	bool done = request_succeeded(readlink) &&
		    strcmp(readlink->reply.results.readlink.READLINK3res_u.resok.data, wanted) == 0;

	complete_from_query(ctx, readlink, done);
}

/*
 * Fails a REMOVE, RMDIR or RENAME for which the LOOKUPs showed neither that it ran nor that it did
 * not. A retry could hit an object that the client never meant.
 */
static void
fail_without_evidence(struct replay_ctx *ctx, enum evidence evidence)
{
	nfsstat3 status = ctx->journal_entry.pre_state.before.status;

	if (evidence == EVIDENCE_NO_SOURCE) {
		status = NFS3ERR_NOENT;
	} else if (status == NFS3_OK) {
		if (++ctx->failed_lookups < LOOKUP_MAX_TRIES) {
			sleep_until(ctx, clock_now() + LOOKUP_RETRY_DELAY, look_up_names);
			return;
		}
		status = ctx->lookups[0].status;
	}
	log_unknown_outcome(ctx, status);
	complete_with_status(ctx, status, NULL);
}

/* Returns whether a late copy is sure to fail like the retry, as long as its fence is active. */
static bool
is_final_error(const struct replay_ctx *ctx)
{
	switch (reply_status(&ctx->request->reply)) {
	case NFS3ERR_EXIST:
		return ctx->copies.subject.footprint.removed_name == 0;
	case NFS3ERR_NOENT:
	case NFS3ERR_STALE:
	case NFS3ERR_BADHANDLE:
	case NFS3ERR_NAMETOOLONG:
	case NFS3ERR_INVAL:
	case NFS3ERR_NOTSUPP:
		return true;
	default:
		return false;
	}
}

/*
 * An error that a late copy might not get is held back until that copy's fence has ended, because a
 * call must not succeed after the client was told that it failed.
 */
static void
wait_for_own_fences(struct replay_ctx *ctx)
{
	if (get_own_fences(ctx, true) == OWN_FENCES_NONE)
		look_up_names(ctx);
	else
		wait_for_fence(ctx, wait_for_own_fences);
}

/*
 * If two copies of a REMOVE, RMDIR or RENAME run, the later one could hit an object that another
 * host has put under the name in between. So the retry waits for the first copy's fence, unless
 * that means waiting for a node that does not answer, or for a reply that only the retry will
 * bring. In those cases REMOVE and RMDIR still wait for REMOVE_RETRY_DELAY. A `write_fence` timeout
 * bounds the wait, so with one the retry always waits.
 *
 * A RENAME also always waits while an abandoned creation can create its source again, because the
 * RENAME's first copy would then move that empty object over the target.
 */
static bool
should_delay_retry(struct replay_ctx *ctx, enum own_fence_state fences)
{
	if (fences != OWN_FENCES_ACTIVE)
		return fences == OWN_FENCES_ENDING;
	if (ctx->stage->export->config->write_fence != CONFIG_FOREVER ||
	    fences_bypassed_by(ctx->stage->fences, &ctx->copies.subject))
		return true;
	return ctx->request->call.proc->id != NFS3_RENAME &&
	       clock_now() - ctx->abandoned_at < REMOVE_RETRY_DELAY;
}

static void
delay_retry(struct replay_ctx *ctx)
{
	if (should_delay_retry(ctx, get_own_fences(ctx, true)))
		wait_for_fence(ctx, delay_retry);
	else
		look_up_names(ctx);
}

/*
 * The LOOKUPs showed that no copy has run. If the fences have ended since the LOOKUPs began, a copy
 * may have run in between, so they are repeated.
 */
static void
retry_removal(struct replay_ctx *ctx)
{
	enum own_fence_state fences = get_own_fences(ctx, false);

	if (should_delay_retry(ctx, fences))
		delay_retry(ctx);
	else if (ctx->was_fenced && fences == OWN_FENCES_NONE)
		look_up_names(ctx);
	else
		send_attempt(ctx);
}

/*
 * Reports success, as the mutation's effect is visible. That also ends the abandoned copy's fence,
 * but only if no other copy can have caused the effect.
 */
static void
complete_from_effect(struct replay_ctx *ctx)
{
	unsigned proc = ctx->request->call.proc->id;
	bool effect_is_unique = proc != NFS3_REMOVE && proc != NFS3_RMDIR;

	if (ctx->copies.abandoned_count == 1 && ctx->copies.late_replies == 0 &&
	    !ctx->from_last_run)
		fences_handle_effect(ctx->stage->fences, ctx->copies.subject.id,
				     effect_is_unique || !ctx->copies.node_stalled);
	complete_with_status(ctx, NFS3_OK, &ctx->lookups[0].handle);
}

static void
evaluate_lookups(struct replay_ctx *ctx)
{
	enum evidence evidence = evidence_from_names(&ctx->request->call,
						     &ctx->journal_entry.pre_state, ctx->lookups);

	if (complete_from_late_reply(ctx))
		return;
	if (evidence == EVIDENCE_DONE) {
		complete_from_effect(ctx);
	} else if (ctx->request->call.proc->id == NFS3_SYMLINK &&
		   ctx->journal_entry.pre_state.before.status == NFS3ERR_NOENT &&
		   ctx->lookups[0].status == NFS3_OK) {
		/* NFS-Ganesha keeps no atime mark on a symbolic link, so its target is compared. */
		send_query(ctx, NFS3_READLINK,
			   (diropargs3){ .dir = handle_view(&ctx->lookups[0].handle) },
			   on_readlink_reply);
	} else if (ctx->has_reply && ctx->was_fenced && !is_final_error(ctx)) {
		wait_for_own_fences(ctx);
	} else if (ctx->has_reply) {
		complete_with_retry_reply(ctx);
	} else if (evidence != EVIDENCE_NOT_DONE) {
		fail_without_evidence(ctx, evidence);
	} else {
		retry_removal(ctx);
	}
}

/*
 * Stores the result of `lookup`, and frees it. If the daemon is stopping, completes the mutation
 * and returns false.
 */
static bool
consume_lookup(struct replay_ctx *ctx, struct request *lookup, struct name_lookup *result)
{
	bool replied = lookup->outcome == OUTCOME_REPLIED;

	if (replied)
		*result = evidence_parse_lookup(&lookup->reply);
	request_free(lookup);
	if (!replied)
		complete_stopped(ctx);
	return replied;
}

/* A RENAME's source is looked up before its target, so that a move in between is not missed. */
static void
on_lookup_reply(struct request *lookup, void *context)
{
	struct replay_ctx *ctx = context;
	struct request *request = ctx->request;
	struct mutation_pre_state *pre_state = &ctx->journal_entry.pre_state;
	const diropargs3 *next;

	if (ctx->lookup_count == 0 && request_succeeded(lookup)) {
		evidence_correct_pre_state(request->call.proc, pre_state, &lookup->reply);
		if (request->mutation.name_handles != NULL)
			request->mutation.name_handles[0] = pre_state->before.handle;
	}
	if (!consume_lookup(ctx, lookup, &ctx->lookups[ctx->lookup_count++]))
		return;
	next = call_name(&request->call, ctx->lookup_count);
	if (next != NULL)
		send_query(ctx, NFS3_LOOKUP, *next, on_lookup_reply);
	else
		evaluate_lookups(ctx);
}

static void
look_up_names(struct replay_ctx *ctx)
{
	ctx->lookup_count = 0;
	ctx->was_fenced = get_own_fences(ctx, false) != OWN_FENCES_NONE;
	send_query(ctx, NFS3_LOOKUP, *call_name(&ctx->request->call, 0), on_lookup_reply);
}

static void
on_getattr_reply(struct request *getattr, void *context)
{
	struct replay_ctx *ctx = context;
	const sattr3 *wanted = &ctx->request->call.args.setattr.new_attributes;
	bool done = request_succeeded(getattr) &&
		    evidence_attributes_match(
			    wanted, reply_attributes(&getattr->reply, getattr->call.proc));

	complete_from_query(ctx, getattr, done);
}

/* Continues a mutation whose last attempt, in this run or the previous one, had no reply. */
static void
recover(struct replay_ctx *ctx)
{
	ctx->has_reply = false;
	if (fences_must_wait(ctx->stage->fences, &ctx->copies.subject, clock_now()))
		wait_for_fence(ctx, recover);
	else if (evidence_needed_before_retry(ctx->request->call.proc))
		look_up_names(ctx);
	else
		send_attempt(ctx);
}

/*
 * A CREATE without a fingerprint comes from the create stage, which handles any reply itself and
 * wants no atime mark on the file.
 */
static bool
needs_evidence(const struct request *request)
{
	return request->call.proc->resend == RESEND_CHECKED &&
	       (request->call.proc->id != NFS3_CREATE || request->mutation.fingerprint != 0);
}

static void
on_attempt_done(struct request *request, void *context)
{
	struct replay_ctx *ctx = context;
	struct call *call = &request->call;

	ctx->has_reply = true;
	if (request->outcome == OUTCOME_STOPPED) {
		complete_stopped(ctx);
	} else if (request->outcome == OUTCOME_UNKNOWN) {
		request->mutation.in_doubt = true;
		ctx->abandoned_at = clock_now();
		recover(ctx);
	} else if (!request->mutation.in_doubt || request_succeeded(request) ||
		   !needs_evidence(request)) {
		complete_with_reply(ctx);
	} else if (call->proc->id != NFS3_SETATTR) {
		look_up_names(ctx);
	} else if (reply_status(&request->reply) == NFS3ERR_NOT_SYNC) {
		send_query(ctx, NFS3_GETATTR, (diropargs3){ .dir = call->args.handle },
			   on_getattr_reply);
	} else {
		complete_with_retry_reply(ctx);
	}
}

static void
send_attempt(struct replay_ctx *ctx)
{
	const struct name_lookup *source = &ctx->journal_entry.pre_state.before;

	if (complete_from_late_reply(ctx))
		return;
	if (ctx->request->call.proc->id == NFS3_RENAME)
		fences_record_rename(ctx->stage->fences, &ctx->copies.subject,
				     source->status == NFS3_OK ? &source->handle : NULL);
	request_submit(ctx->request, ctx->stage->stage.next, on_attempt_done, ctx);
}

/* Applies the atime mark and the XID in `journal_entry` to the request, and writes the entry. */
static void
mark_and_journal(struct replay_ctx *ctx)
{
	struct request *request = ctx->request;
	sattr3 *attributes = evidence_markable_attributes(&request->call);

	if (attributes != NULL)
		attributes->atime = (set_atime){ SET_TO_CLIENT_TIME,
						 { ctx->journal_entry.pre_state.atime_mark } };
	request->xid = ctx->journal_entry.xid;
	if (request->mutation.fingerprint != 0)
		ctx->journal_index =
			journal_begin(ctx->stage->journal, &ctx->journal_entry, clock_now());
}

static void
on_target_pre_lookup_reply(struct request *lookup, void *context)
{
	struct replay_ctx *ctx = context;
	struct name_lookup target;

	if (!consume_lookup(ctx, lookup, &target))
		return;
	ctx->request->mutation.name_handles[1] = target.handle;
	mark_and_journal(ctx);
	send_attempt(ctx);
}

static bool
find_known_name(struct replay_ctx *ctx, unsigned index, struct known_name *known)
{
	struct fences *fences = ctx->stage->fences;
	int64_t now = clock_now();

	return !fences_any_active(fences, now) &&
	       known_names_find(fences_known_names(fences), &ctx->request->call, index, now, known);
}

/* Continues once the first name's state is noted. The stages above may want a RENAME's target. */
static void
find_target(struct replay_ctx *ctx)
{
	struct handle *handles = ctx->request->mutation.name_handles;
	const diropargs3 *target = call_name(&ctx->request->call, 1);
	struct known_name known;

	if (handles != NULL)
		handles[0] = ctx->journal_entry.pre_state.before.handle;
	if (handles != NULL && target != NULL) {
		if (!find_known_name(ctx, 1, &known)) {
			send_query(ctx, NFS3_LOOKUP, *target, on_target_pre_lookup_reply);
			return;
		}
		handles[1] = known.lookup.handle;
	}
	mark_and_journal(ctx);
	send_attempt(ctx);
}

static void
on_pre_lookup_reply(struct request *lookup, void *context)
{
	struct replay_ctx *ctx = context;

	if (consume_lookup(ctx, lookup, &ctx->journal_entry.pre_state.before))
		find_target(ctx);
}

/*
 * Notes the first name's state without asking the NAS, or returns false. If the call is known to
 * fail, its caller may have learned something newer than we have.
 */
static bool
use_known_name(struct replay_ctx *ctx)
{
	const struct proc *proc = ctx->request->call.proc;
	struct mutation_pre_state *pre_state = &ctx->journal_entry.pre_state;
	struct known_name known;

	if (!find_known_name(ctx, 0, &known) ||
	    (known.lookup.status == NFS3_OK) != evidence_needed_before_retry(proc))
		return false;
	pre_state->before = known.lookup;
	if (!proc_creates(proc))
		pre_state->dir_ctime = known.dir.ctime;
	ctx->name_was_known = true;
	ctx->known_dir = known.dir;
	return true;
}

static void
start_first_attempt(struct replay_ctx *ctx)
{
	struct request *request = ctx->request;
	struct call *call = &request->call;

	ctx->journal_entry = (struct journal_entry){ .fingerprint = request->mutation.fingerprint,
						     .xid = rpc_task_new_xid() };
	if (evidence_markable_attributes(call) != NULL)
		ctx->journal_entry.pre_state.atime_mark =
			atime_stage_make_mark(ctx->stage->export->clock);
	if (!evidence_needs_pre_state(call->proc)) {
		mark_and_journal(ctx);
		send_attempt(ctx);
	} else if (use_known_name(ctx)) {
		find_target(ctx);
	} else {
		send_query(ctx, NFS3_LOOKUP, *call_name(call, 0), on_pre_lookup_reply);
	}
}

/*
 * WRITEs that wait for a dead node must not fill `buffers`, or other files would wait too. Linux
 * keeps the data of a WRITE that gets JUKEBOX, and sends it again.
 */
static bool
may_hold(struct replay_ctx *ctx)
{
	const struct request *request = ctx->request;
	const struct replay_stage *stage = ctx->stage;

	return request->call.proc->id != NFS3_WRITE || request_needs_final_reply(request) ||
	       ctx->held.listed ||
	       held_calls_bytes(stage->held) < stage->budget->limit / HELD_BYTES_DIVISOR;
}

static void
start_mutation(struct replay_ctx *ctx)
{
	struct replay_stage *stage = ctx->stage;
	struct request *request = ctx->request;
	struct journal_entry *entry = &ctx->journal_entry;
	int64_t now = clock_now();

	/*
	 * An internal call, the rest of a short WRITE that is in doubt, and a call that has fences
	 * of its own are older than the held calls, so they do not queue behind them.
	 */
	if (fences_must_wait(stage->fences, &ctx->copies.subject, now) ||
	    (!request_needs_final_reply(request) && held_calls_must_wait(stage->held, &ctx->held) &&
	     get_own_fences(ctx, false) == OWN_FENCES_NONE)) {
		if (may_hold(ctx))
			wait_for_fence(ctx, start_mutation);
		else
			complete_with_status(ctx, NFS3ERR_JUKEBOX, NULL);
		return;
	}
	if (!needs_evidence(request)) {
		send_attempt(ctx);
	} else if (!journal_lookup(stage->journal, request->mutation.fingerprint, entry)) {
		start_first_attempt(ctx);
	} else if (entry->answered) {
		complete_with_status(ctx, entry->status, &entry->pre_state.before.handle);
	} else {
		request->mutation.in_doubt = ctx->from_last_run = true;
		ctx->abandoned_at = now;
		if (request->mutation.name_handles != NULL)
			request->mutation.name_handles[0] = entry->pre_state.before.handle;
		mark_and_journal(ctx);
		recover(ctx);
	}
}

static void
submit(struct stage *base, struct request *request)
{
	/* With the fingerprint as its id, a call finds its own fences after a restart. */
	uint64_t id =
		request->mutation.id != 0 ? request->mutation.id : request->mutation.fingerprint;
	struct replay_ctx *ctx;

	if (!proc_mutates(request->call.proc)) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	ctx = NEW(struct replay_ctx);
	ctx->stage = CONTAINER_OF(base, struct replay_stage, stage);
	ctx->request = request;
	ctx->journal_index = JOURNAL_NO_INDEX;
	ctx->copies = (struct mutation_copies){
		.subject = { id != 0 ? id : random_u64(), footprint_of(&request->call),
			     &request->call, request->is_internal },
		.source_handle = &ctx->journal_entry.pre_state.before.handle,
		.on_copy_ended = on_copy_ended
	};
	ctx->held.subject = &ctx->copies.subject;
	request->mutation.copies = &ctx->copies;
	start_mutation(ctx);
}

static void
tick(struct stage *base, int64_t now)
{
	struct replay_stage *stage = CONTAINER_OF(base, struct replay_stage, stage);
	struct replay_queue sleepers = TAILQ_HEAD_INITIALIZER(sleepers);
	struct replay_ctx *ctx;

	late_create_clean_up(stage->export, base, now);
	TAILQ_CONCAT(&sleepers, &stage->sleepers, entry);
	while ((ctx = TAILQ_FIRST(&sleepers)) != NULL) {
		TAILQ_REMOVE(&sleepers, ctx, entry);
		if (now >= ctx->wake_at)
			ctx->wake(ctx);
		else
			TAILQ_INSERT_TAIL(&stage->sleepers, ctx, entry);
	}
}

static void
destroy(struct stage *base)
{
	struct replay_stage *stage = CONTAINER_OF(base, struct replay_stage, stage);
	struct replay_ctx *ctx, *next;

	for (ctx = TAILQ_FIRST(&stage->sleepers); ctx != NULL; ctx = next) {
		next = TAILQ_NEXT(ctx, entry);
		complete_stopped(ctx);
	}
	free(stage);
}

struct stage *
replay_stage_new(const struct export *export, struct held_calls *held, struct journal *journal,
		 const struct mem_budget *budget, struct stage *next)
{
	struct replay_stage *stage = NEW(struct replay_stage);

	stage->stage = (struct stage){ .submit = submit,
				       .tick = tick,
				       .destroy = destroy,
				       .next = known_names_stage_new(export->fences, next) };
	stage->export = export;
	stage->fences = export->fences;
	stage->held = held;
	stage->journal = journal;
	stage->budget = budget;
	TAILQ_INIT(&stage->sleepers);
	return &stage->stage;
}
