#include "proxy/router/replay.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/base/random.h"
#include "proxy/config/escape.h"
#include "proxy/router/abandoned.h"
#include "proxy/router/atime.h"
#include "proxy/router/extra_name.h"

/* While the NAS fails the LOOKUPs that would give evidence. */
#define MAX_FAILED_LOOKS 4
#define LOOK_AGAIN (500 * MILLISECOND)

#define FENCE_POLL (20 * MILLISECOND)

/* How long a REMOVE or RMDIR waits for the reply of a silent node before it is sent again. */
#define REMOVAL_GRACE (2 * SECOND)

/* WRITEs that wait for a fence may carry one part in this of `buffers`. Each is charged twice. */
#define HELD_SHARE 16

struct replay_stage {
	struct stage stage;
	const struct export *export;
	struct fences *fences;
	struct held_calls *held;
	struct journal *journal;
	const struct mem_budget *budget;
	TAILQ_HEAD(mutation_queue, mutation) sleepers;
};

/* A mutation's time in this stage, which goes on until its abandoned copies have ended too. */
struct mutation {
	struct replay_stage *stage;
	struct request *request; /* NULL once it has been answered */
	struct mutation_copies copies;
	struct held_mutation held;

	TAILQ_ENTRY(mutation) entry; /* while it sleeps */
	int64_t wake_at;
	void (*wake)(struct mutation *);

	struct journal_note note;
	uint32_t place;
	int64_t abandoned_at; /* its last attempt */
	bool has_reply;       /* request->reply is a retry's */
	bool inherited;       /* the last run may have sent it */

	struct sighting sightings[2];
	unsigned sighting_count, failed_looks;
	bool was_fenced; /* a copy could still be carried out when the LOOKUPs began */
};

static void send_attempt(struct mutation *mutation);
static void look(struct mutation *mutation);

static void
sleep_until(struct mutation *mutation, int64_t time, void (*wake)(struct mutation *))
{
	mutation->wake_at = time;
	mutation->wake = wake;
	TAILQ_INSERT_TAIL(&mutation->stage->sleepers, mutation, entry);
}

static void
free_if_over(struct mutation *mutation)
{
	if (mutation->request == NULL && mutation->copies.open == 0)
		free(mutation);
}

/* Has it wait for a fence, and look again soon. */
static void
hold(struct mutation *mutation, void (*wake)(struct mutation *))
{
	held_calls_add(mutation->stage->held, &mutation->held);
	sleep_until(mutation, clock_now() + FENCE_POLL, wake);
}

static void
complete(struct mutation *mutation, enum request_outcome request_outcome)
{
	struct request *request = mutation->request;

	held_calls_remove(mutation->stage->held, &mutation->held);
	request->copies = NULL;
	mutation->request = NULL;
	free_if_over(mutation);
	request_complete(request, request_outcome);
}

static void
stop(struct mutation *mutation)
{
	complete(mutation, OUTCOME_STOPPED);
}

static void
on_copy_ended(struct mutation_copies *copies)
{
	free_if_over(CONTAINER_OF(copies, struct mutation, copies));
}

static enum own_fences
own_fences(struct mutation *mutation, bool waiting)
{
	return fences_of_mutation(mutation->stage->fences, &mutation->copies.subject, waiting,
				  clock_now());
}

static void
finish(struct mutation *mutation)
{
	struct request *request = mutation->request;
	const nfs_fh3 *child = reply_parts(&request->reply, request->call.proc).child;
	struct journal_note *note = &mutation->note;
	int64_t now = clock_now();

	note->answered = true;
	note->status = reply_status(&request->reply);
	note->precedent.before.handle.size = 0;
	if (child != NULL)
		handle_set(&note->precedent.before.handle, child);
	journal_end(mutation->stage->journal, mutation->place, note, now);
	complete(mutation, OUTCOME_REPLIED);
}

/* The reply has no attributes, as those from before and after the call are not known. */
static void
answer(struct mutation *mutation, nfsstat3 status, const struct handle *child)
{
	struct request *request = mutation->request;
	struct reply *reply = &request->reply;

	reply_set_status(reply, status);
	if (status == NFS3_OK && proc_creates(request->call.proc) && child != NULL &&
	    child->size > 0) {
		post_op_fh3 *made = &reply->results.create.CREATE3res_u.resok.obj;

		reply->record = must(buffer_copy(child->data, child->size));
		*made = (post_op_fh3){ TRUE, { { { child->size, reply->record->data } } } };
	}
	finish(mutation);
}

/* Returns true if an abandoned copy's own reply has settled it, and the mutation is answered. */
static bool
answer_from_late_reply(struct mutation *mutation)
{
	if (!mutation->copies.succeeded_late ||
	    mutation->request->call.proc->resend != RESEND_CHECKED)
		return false;
	answer(mutation, NFS3_OK, &mutation->copies.made_late);
	return true;
}

static void
log_doubt(struct mutation *mutation, nfsstat3 status)
{
	struct call *call = &mutation->request->call;
	const diropargs3 *where = call_name(call, 0);

	log_warning("%s: the reply to %s of %s was lost, and nothing shows that it was carried "
		    "out; the answer is %s",
		    ESCAPED(mutation->stage->export->config->name), call->proc->name,
		    where != NULL ? ESCAPED(where->name) : "a file", nfsstat3_to_str(status));
}

static void
pass_retry_on(struct mutation *mutation)
{
	if (answer_from_late_reply(mutation))
		return;
	log_doubt(mutation, reply_status(&mutation->request->reply));
	finish(mutation);
}

static void
ask(struct mutation *mutation, unsigned proc, diropargs3 what, request_callback *callback)
{
	struct request *question = request_new(proc, &mutation->request->call.caller);

	question->call.args.name = what;
	question->in_doubt = true; /* JUKEBOX would be no evidence */
	request_submit(question, mutation->stage->stage.next, callback, mutation);
}

static void
on_target_seen(struct request *readlink, void *context)
{
	struct mutation *mutation = context;
	const char *wanted = mutation->request->call.args.symlink.symlink.symlink_data;
	bool stopped = readlink->outcome != OUTCOME_REPLIED;
	bool done = request_succeeded(readlink) &&
		    strcmp(readlink->reply.results.readlink.READLINK3res_u.resok.data, wanted) == 0;

	request_free(readlink);
	if (stopped)
		stop(mutation);
	else if (done)
		answer(mutation, NFS3_OK, &mutation->sightings[0].handle);
	else
		pass_retry_on(mutation);
}

/* Sent again without evidence, it could hit an object that the client never meant. */
static void
give_up(struct mutation *mutation, enum evidence evidence)
{
	nfsstat3 status = mutation->note.precedent.before.status;

	if (evidence == EVIDENCE_NO_SOURCE) {
		status = NFS3ERR_NOENT;
	} else if (status == NFS3_OK) {
		if (++mutation->failed_looks < MAX_FAILED_LOOKS) {
			sleep_until(mutation, clock_now() + LOOK_AGAIN, look);
			return;
		}
		status = mutation->sightings[0].status;
	}
	log_doubt(mutation, status);
	answer(mutation, status, NULL);
}

/* Whether a late copy will fail as the retry has, for as long as its fence stands. */
static bool
is_final_error(const struct mutation *mutation)
{
	switch (reply_status(&mutation->request->reply)) {
	case NFS3ERR_EXIST:
		return mutation->copies.subject.footprint.removed_name == 0;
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

/* A call that the client is told has failed must not succeed later. */
static void
await_own_fences(struct mutation *mutation)
{
	if (own_fences(mutation, true) == OWN_FENCES_NONE)
		look(mutation);
	else
		hold(mutation, await_own_fences);
}

/*
 * Of two copies of a REMOVE, RMDIR or RENAME, the later could hit what another host has put under
 * that name since. So the retry waits for the first copy's fence, unless that would mean waiting
 * for a node that does not answer, or for a reply that only the retry will bring.
 *
 * A RENAME always waits while a late creation can make its source again, as the first copy would
 * then move that empty object over the target.
 */
static bool
should_delay_retry(struct mutation *mutation, enum own_fences fences)
{
	if (fences != OWN_FENCES_STANDING)
		return fences == OWN_FENCES_ENDING;
	if (mutation->stage->export->config->write_fence != CONFIG_FOREVER ||
	    fences_passed_by(mutation->stage->fences, &mutation->copies.subject))
		return true;
	return mutation->request->call.proc->id != NFS3_RENAME &&
	       clock_now() - mutation->abandoned_at < REMOVAL_GRACE;
}

static void
delay_retry(struct mutation *mutation)
{
	if (should_delay_retry(mutation, own_fences(mutation, true)))
		hold(mutation, delay_retry);
	else
		look(mutation);
}

static void
retry_removal(struct mutation *mutation)
{
	enum own_fences fences = own_fences(mutation, false);

	if (should_delay_retry(mutation, fences))
		delay_retry(mutation);
	else if (mutation->was_fenced && fences == OWN_FENCES_NONE)
		look(mutation);
	else
		send_attempt(mutation);
}

/* The effect is the abandoned copy's only if no other copy can have had it. */
static void
answer_from_effect(struct mutation *mutation)
{
	unsigned proc = mutation->request->call.proc->id;
	bool leaves_trace = proc != NFS3_REMOVE && proc != NFS3_RMDIR;

	if (mutation->copies.abandoned == 1 && mutation->copies.late_replies == 0 &&
	    !mutation->inherited)
		fences_note_effect(mutation->stage->fences, mutation->copies.subject.id,
				   leaves_trace || !mutation->copies.node_stalled);
	answer(mutation, NFS3_OK, &mutation->sightings[0].handle);
}

static void
weigh_names(struct mutation *mutation)
{
	enum evidence evidence = evidence_of_names(&mutation->request->call,
						   &mutation->note.precedent, mutation->sightings);

	if (answer_from_late_reply(mutation))
		return;
	if (evidence == EVIDENCE_DONE) {
		answer_from_effect(mutation);
	} else if (mutation->request->call.proc->id == NFS3_SYMLINK &&
		   mutation->note.precedent.before.status == NFS3ERR_NOENT &&
		   mutation->sightings[0].status == NFS3_OK) {
		/* NFS-Ganesha keeps no mark on a symbolic link. */
		ask(mutation, NFS3_READLINK,
		    (diropargs3){ .dir = handle_view(&mutation->sightings[0].handle) },
		    on_target_seen);
	} else if (mutation->has_reply && mutation->was_fenced && !is_final_error(mutation)) {
		await_own_fences(mutation);
	} else if (mutation->has_reply) {
		pass_retry_on(mutation);
	} else if (evidence != EVIDENCE_NOT_DONE) {
		give_up(mutation, evidence);
	} else {
		retry_removal(mutation);
	}
}

/* Frees the LOOKUP. Returns false, and has ended the mutation, if the daemon is stopping. */
static bool
take_sighting(struct mutation *mutation, struct request *lookup, struct sighting *sighting)
{
	bool replied = lookup->outcome == OUTCOME_REPLIED;

	if (replied)
		*sighting = sighting_of(&lookup->reply);
	request_free(lookup);
	if (!replied)
		stop(mutation);
	return replied;
}

/* RENAME's source is seen before its target, so that a move in between is not missed. */
static void
on_name_seen(struct request *lookup, void *context)
{
	struct mutation *mutation = context;
	const diropargs3 *next;

	if (!take_sighting(mutation, lookup, &mutation->sightings[mutation->sighting_count++]))
		return;
	next = call_name(&mutation->request->call, mutation->sighting_count);
	if (next != NULL)
		ask(mutation, NFS3_LOOKUP, *next, on_name_seen);
	else
		weigh_names(mutation);
}

static void
look(struct mutation *mutation)
{
	mutation->sighting_count = 0;
	mutation->was_fenced = own_fences(mutation, false) != OWN_FENCES_NONE;
	ask(mutation, NFS3_LOOKUP, *call_name(&mutation->request->call, 0), on_name_seen);
}

static void
on_attributes_seen(struct request *getattr, void *context)
{
	struct mutation *mutation = context;
	const sattr3 *wanted = &mutation->request->call.args.setattr.new_attributes;
	bool stopped = getattr->outcome != OUTCOME_REPLIED;
	bool done = request_succeeded(getattr) &&
		    evidence_of_attributes(wanted,
					   reply_attributes(&getattr->reply, getattr->call.proc));

	request_free(getattr);
	if (stopped)
		stop(mutation);
	else if (done)
		answer(mutation, NFS3_OK, NULL);
	else
		pass_retry_on(mutation);
}

static void
recover(struct mutation *mutation)
{
	int64_t now = clock_now();

	mutation->has_reply = false;
	if (fences_in_way(mutation->stage->fences, &mutation->copies.subject, now))
		hold(mutation, recover);
	else if (evidence_comes_first(mutation->request->call.proc))
		look(mutation);
	else
		send_attempt(mutation);
}

/* The create stage makes sense of any answer to its calls, and wants no mark on the file. */
static bool
needs_evidence(const struct request *request)
{
	return request->call.proc->resend == RESEND_CHECKED &&
	       (request->call.proc->id != NFS3_CREATE || request->fingerprint != 0);
}

static void
on_attempt_done(struct request *request, void *context)
{
	struct mutation *mutation = context;
	struct call *call = &request->call;

	mutation->has_reply = true;
	if (request->outcome == OUTCOME_STOPPED) {
		stop(mutation);
	} else if (request->outcome == OUTCOME_UNKNOWN) {
		request->in_doubt = true;
		mutation->abandoned_at = clock_now();
		recover(mutation);
	} else if (!request->in_doubt || request_succeeded(request) || !needs_evidence(request)) {
		finish(mutation);
	} else if (call->proc->id != NFS3_SETATTR) {
		look(mutation);
	} else if (reply_status(&request->reply) == NFS3ERR_NOT_SYNC) {
		ask(mutation, NFS3_GETATTR, (diropargs3){ .dir = call->args.handle },
		    on_attributes_seen);
	} else {
		pass_retry_on(mutation);
	}
}

static void
send_attempt(struct mutation *mutation)
{
	const struct sighting *source = &mutation->note.precedent.before;

	if (answer_from_late_reply(mutation))
		return;
	if (mutation->request->call.proc->id == NFS3_RENAME)
		fences_note_rename(mutation->stage->fences, &mutation->copies.subject,
				   source->status == NFS3_OK ? &source->handle : NULL);
	request_submit(mutation->request, mutation->stage->stage.next, on_attempt_done, mutation);
}

static void
put_on_record(struct mutation *mutation)
{
	struct request *request = mutation->request;
	sattr3 *attributes = evidence_markable(&request->call);

	if (attributes != NULL)
		attributes->atime =
			(set_atime){ SET_TO_CLIENT_TIME, { mutation->note.precedent.mark } };
	request->xid = mutation->note.xid;
	if (request->fingerprint != 0)
		mutation->place =
			journal_begin(mutation->stage->journal, &mutation->note, clock_now());
}

static void
on_target_name_seen(struct request *lookup, void *context)
{
	struct mutation *mutation = context;
	struct sighting target;

	if (!take_sighting(mutation, lookup, &target))
		return;
	mutation->request->name_handles[1] = target.handle;
	put_on_record(mutation);
	send_attempt(mutation);
}

static void
on_precedent_seen(struct request *lookup, void *context)
{
	struct mutation *mutation = context;
	struct request *request = mutation->request;
	const diropargs3 *target = call_name(&request->call, 1);

	if (!take_sighting(mutation, lookup, &mutation->note.precedent.before))
		return;
	if (request->name_handles != NULL) {
		request->name_handles[0] = mutation->note.precedent.before.handle;
		if (target != NULL) {
			ask(mutation, NFS3_LOOKUP, *target, on_target_name_seen);
			return;
		}
	}
	put_on_record(mutation);
	send_attempt(mutation);
}

static void
begin_anew(struct mutation *mutation)
{
	struct request *request = mutation->request;
	struct call *call = &request->call;

	mutation->note = (struct journal_note){ .fingerprint = request->fingerprint,
						.xid = rpc_task_new_xid() };
	if (evidence_markable(call) != NULL)
		mutation->note.precedent.mark = atime_for_creation(mutation->stage->export->clock);
	if (evidence_needs_precedent(call->proc)) {
		ask(mutation, NFS3_LOOKUP, *call_name(call, 0), on_precedent_seen);
		return;
	}
	put_on_record(mutation);
	send_attempt(mutation);
}

/*
 * WRITEs that wait for a dead node must not fill `buffers`, or other files would wait too. Linux
 * keeps the data of a WRITE that gets JUKEBOX, and sends it again.
 */
static bool
may_hold(struct mutation *mutation)
{
	const struct request *request = mutation->request;
	const struct replay_stage *stage = mutation->stage;

	return request->call.proc->id != NFS3_WRITE || request->in_doubt || mutation->held.listed ||
	       held_calls_bytes(stage->held) < stage->budget->limit / HELD_SHARE;
}

static void
begin(struct mutation *mutation)
{
	struct replay_stage *stage = mutation->stage;
	struct request *request = mutation->request;
	struct journal_note *note = &mutation->note;
	int64_t now = clock_now();

	/* The daemon's own calls, and one with fences of its own, are older than those held. */
	if (fences_in_way(stage->fences, &mutation->copies.subject, now) ||
	    (!mutation->copies.subject.is_own && held_calls_in_way(stage->held, &mutation->held) &&
	     own_fences(mutation, false) == OWN_FENCES_NONE)) {
		if (may_hold(mutation))
			hold(mutation, begin);
		else
			answer(mutation, NFS3ERR_JUKEBOX, NULL);
		return;
	}
	if (!needs_evidence(request)) {
		send_attempt(mutation);
	} else if (!journal_recall(stage->journal, request->fingerprint, note)) {
		begin_anew(mutation);
	} else if (note->answered) {
		answer(mutation, note->status, &note->precedent.before.handle);
	} else {
		request->in_doubt = mutation->inherited = true;
		mutation->abandoned_at = now;
		if (request->name_handles != NULL)
			request->name_handles[0] = note->precedent.before.handle;
		put_on_record(mutation);
		recover(mutation);
	}
}

static void
submit(struct stage *base, struct request *request)
{
	struct mutation *mutation;

	if (!proc_mutates(request->call.proc)) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	mutation = NEW(struct mutation);
	mutation->stage = CONTAINER_OF(base, struct replay_stage, stage);
	mutation->request = request;
	mutation->place = JOURNAL_NO_PLACE;
	mutation->copies =
		(struct mutation_copies){ .subject = { request->mutation_id,
						       footprint_of(&request->call), &request->call,
						       .is_own = request->in_doubt },
					  .named = &mutation->note.precedent.before.handle,
					  .ended = on_copy_ended };
	/* The fingerprint lets the next run match a call that is sent again with its own fences. */
	if (request->mutation_id == 0)
		mutation->copies.subject.id =
			request->fingerprint != 0 ? request->fingerprint : random_u64();
	mutation->held.subject = &mutation->copies.subject;
	request->copies = &mutation->copies;
	begin(mutation);
}

static void
tick(struct stage *base, int64_t now)
{
	struct replay_stage *stage = CONTAINER_OF(base, struct replay_stage, stage);
	struct mutation_queue sleepers = TAILQ_HEAD_INITIALIZER(sleepers);
	struct mutation *mutation;

	extra_names_remove(stage->fences, base, now);
	TAILQ_CONCAT(&sleepers, &stage->sleepers, entry);
	while ((mutation = TAILQ_FIRST(&sleepers)) != NULL) {
		TAILQ_REMOVE(&sleepers, mutation, entry);
		if (now >= mutation->wake_at)
			mutation->wake(mutation);
		else
			TAILQ_INSERT_TAIL(&stage->sleepers, mutation, entry);
	}
}

static void
destroy(struct stage *base)
{
	struct replay_stage *stage = CONTAINER_OF(base, struct replay_stage, stage);
	struct mutation *mutation, *next;

	for (mutation = TAILQ_FIRST(&stage->sleepers); mutation != NULL; mutation = next) {
		next = TAILQ_NEXT(mutation, entry);
		stop(mutation);
	}
	free(stage);
}

struct stage *
replay_stage_new(const struct export *export, struct held_calls *held, struct journal *journal,
		 const struct mem_budget *mem_budget, struct stage *next)
{
	struct replay_stage *stage = NEW(struct replay_stage);

	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->export = export;
	stage->fences = export->fences;
	stage->held = held;
	stage->journal = journal;
	stage->budget = mem_budget;
	TAILQ_INIT(&stage->sleepers);
	return &stage->stage;
}
