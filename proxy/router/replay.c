#include "proxy/router/replay.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/base/random.h"
#include "proxy/config/escape.h"
#include "proxy/link/exchange.h"

/* While the NAS fails the LOOKUPs that would give evidence. */
#define MAX_FAILED_LOOKS 4
#define LOOK_AGAIN (500 * MILLISECOND)

struct replay_stage {
	struct stage stage;
	const struct export *export;
	struct fences *fences;
	struct journal *journal;
	TAILQ_HEAD(mutation_queue, mutation) sleepers;
};

/* A mutation's time in this stage. */
struct mutation {
	struct replay_stage *stage;
	struct request *request;

	TAILQ_ENTRY(mutation) entry; /* while it sleeps */
	int64_t wake_at;
	void (*wake)(struct mutation *);

	struct journal_note note;
	uint32_t place;
	int64_t fence_until; /* of the last attempt that was abandoned */
	bool has_reply;      /* request->reply is a retry's */

	struct sighting sightings[2];
	unsigned sighting_count, failed_looks;
	int64_t looked_at; /* the sightings may be as old as this */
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
raise_fence(struct mutation *mutation)
{
	int64_t now = clock_now();

	mutation->request->in_doubt = true;
	mutation->fence_until = now + mutation->stage->export->config->write_fence;
	fences_raise(mutation->stage->fences, &mutation->request->call, mutation->fence_until, now);
}

static void
stop(struct mutation *mutation)
{
	struct request *request = mutation->request;

	raise_fence(mutation); /* which tells the next run to be careful */
	free(mutation);
	request_complete(request, OUTCOME_STOPPED);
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

	/* Only now is it known which file an abandoned copy would truncate. */
	if (request->in_doubt && call_may_truncate_by_name(&request->call)) {
		if (child != NULL)
			fences_raise_file(mutation->stage->fences, child, mutation->fence_until,
					  now);
		else
			fences_raise_all(mutation->stage->fences, mutation->fence_until);
	}
	free(mutation);
	request_complete(request, OUTCOME_REPLIED);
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
	log_doubt(mutation, reply_status(&mutation->request->reply));
	finish(mutation);
}

static void
ask(struct mutation *mutation, unsigned proc, diropargs3 what, request_callback *callback)
{
	struct request *question = request_new(proc, &mutation->request->call.caller);

	question->call.args.name = what;
	question->in_doubt = true; /* JUKEBOX would be no evidence */
	request_pass(question, mutation->stage->stage.next, callback, mutation);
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

static void
weigh_names(struct mutation *mutation)
{
	enum evidence evidence = evidence_of_names(&mutation->request->call,
						   &mutation->note.precedent, mutation->sightings);

	if (evidence == EVIDENCE_DONE) {
		answer(mutation, NFS3_OK, &mutation->sightings[0].handle);
	} else if (mutation->request->call.proc->id == NFS3_SYMLINK &&
		   mutation->note.precedent.before.status == NFS3ERR_NOENT &&
		   mutation->sightings[0].status == NFS3_OK) {
		/* NFS-Ganesha keeps no mark on a symbolic link. */
		ask(mutation, NFS3_READLINK,
		    (diropargs3){ .dir = handle_view(&mutation->sightings[0].handle) },
		    on_target_seen);
	} else if (mutation->has_reply) {
		pass_retry_on(mutation);
	} else if (evidence != EVIDENCE_NOT_DONE) {
		give_up(mutation, evidence);
	} else if (mutation->looked_at < mutation->fence_until) {
		/* Of two copies under way, the later could hit a new object of that name. */
		sleep_until(mutation, mutation->fence_until, look);
	} else {
		send_attempt(mutation);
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
	mutation->looked_at = clock_now();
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
	mutation->has_reply = false;
	if (evidence_comes_first(mutation->request->call.proc))
		look(mutation);
	else
		send_attempt(mutation);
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
		raise_fence(mutation);
		recover(mutation);
	} else if (!request->in_doubt || request_succeeded(request) ||
		   call->proc->resend == RESEND_FENCED) {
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
	request_pass(mutation->request, mutation->stage->stage.next, on_attempt_done, mutation);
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
	mutation->request->named[1] = target.handle;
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
	if (request->named != NULL) {
		request->named[0] = mutation->note.precedent.before.handle;
		if (target != NULL) {
			ask(mutation, NFS3_LOOKUP, *target, on_target_name_seen);
			return;
		}
	}
	put_on_record(mutation);
	send_attempt(mutation);
}

/* Not after the object's mtime, or relatime would leave it standing. */
static nfstime3
new_mark(void)
{
	return (nfstime3){ (uint32_t)time(NULL) - 1, (uint32_t)(random_u64() % SECOND) };
}

static void
begin_anew(struct mutation *mutation)
{
	struct request *request = mutation->request;
	struct call *call = &request->call;

	mutation->note = (struct journal_note){ .fingerprint = request->fingerprint,
						.xid = exchange_new_xid() };
	if (evidence_markable(call) != NULL)
		mutation->note.precedent.mark = new_mark();
	if (evidence_needs_precedent(call->proc)) {
		ask(mutation, NFS3_LOOKUP, *call_name(call, 0), on_precedent_seen);
		return;
	}
	put_on_record(mutation);
	send_attempt(mutation);
}

static void
begin(struct mutation *mutation)
{
	struct replay_stage *stage = mutation->stage;
	struct request *request = mutation->request;
	struct journal_note *note = &mutation->note;
	int64_t now = clock_now(), fenced_until = fences_in_way(stage->fences, &request->call, now);

	if (fenced_until > now) {
		sleep_until(mutation, fenced_until, begin);
	} else if (request->call.proc->resend == RESEND_FENCED) {
		send_attempt(mutation);
	} else if (!journal_recall(stage->journal, request->fingerprint, note)) {
		begin_anew(mutation);
	} else if (note->answered) {
		answer(mutation, note->status, &note->precedent.before.handle);
	} else {
		/* The fence that this run began with has outlasted the last run's attempt. */
		request->in_doubt = true;
		if (request->named != NULL)
			request->named[0] = note->precedent.before.handle;
		put_on_record(mutation);
		recover(mutation);
	}
}

static void
submit(struct stage *base, struct request *request)
{
	struct mutation *mutation;

	if (!proc_mutates(request->call.proc)) {
		request_pass(request, base->next, NULL, NULL);
		return;
	}
	mutation = NEW(struct mutation);
	mutation->stage = CONTAINER_OF(base, struct replay_stage, stage);
	mutation->request = request;
	mutation->place = JOURNAL_NO_PLACE;
	begin(mutation);
}

static void
tick(struct stage *base, int64_t now)
{
	struct replay_stage *stage = CONTAINER_OF(base, struct replay_stage, stage);
	struct mutation_queue sleepers = TAILQ_HEAD_INITIALIZER(sleepers);
	struct mutation *mutation;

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
replay_stage_new(const struct export *export, struct fences *fences, struct journal *journal,
		 struct stage *next)
{
	struct replay_stage *stage = NEW(struct replay_stage);

	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->export = export;
	stage->fences = fences;
	stage->journal = journal;
	TAILQ_INIT(&stage->sleepers);
	return &stage->stage;
}
