#include "proxy/front/nfs.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/front/client.h"
#include "proxy/front/deferrals.h"
#include "proxy/front/echoes.h"
#include "proxy/front/translate.h"
#include "proxy/trace/tap.h"

/* What the stages and libnfs allocate for any call, and the head of its reply. */
#define CALL_OVERHEAD 8192

/* Long, as a user who comes back after it waits behind all that the front has left unread. */
#define USER_MEMORY (10 * SECOND)

/* The least time before we retry a call that a limit has refused. */
#define RETRY_DELAY (100 * MILLISECOND)

struct client_call {
	struct request request;
	struct front *front;
	struct origin origin;
	struct gate *gate;
	struct charge charge;
	int64_t admitted_at; /* 0 for one that was not */
	struct waiting_call waiting;
};

static void
settle(const struct client_call *call, const struct cached_reply *reply, int64_t now)
{
	const struct request *request = &call->request;

	if (request->fingerprint != 0)
		duplicates_settle(call->front->service->duplicates, request->fingerprint, reply,
				  now);
}

static void
count(const struct client_call *call, int64_t now)
{
	struct sheet *sheet = call->front->sheet;

	if (call->gate == NULL)
		sheet_note_stray(sheet);
	else
		sheet_note(sheet, call->gate->share.export, &call->request, call->admitted_at, now);
}

static void
answer(struct client_call *call, int64_t now)
{
	_Alignas(uint32_t) char head[REPLY_HEAD_MAX];
	struct request *request = &call->request;
	struct answer answer = { .record = request->reply.record, .charge = call->charge };

	answer.head.iov_base = head;
	answer.head.iov_len = reply_encode(&request->reply, request->call.proc, call->origin.xid,
					   head, &answer.tail);
	settle(call,
	       &(struct cached_reply){ .bytes = answer.head,
				       .is_write = request->call.proc->id == NFS3_WRITE,
				       .undelivered = client_closed(call->origin.client) },
	       now);
	count(call, now);
	/* A copy that comes meanwhile gets the same JUKEBOX, so neither is carried out. */
	if (request->deferral > 0 &&
	    deferrals_add(call->front, &call->origin, &answer.head, request->deferral))
		budget_cancel(call->charge);
	else
		origin_answer(&call->origin, &answer);
}

static void
discard(struct client_call *call)
{
	request_clear(&call->request);
	if (call->front->spare == NULL)
		call->front->spare = call;
	else
		free(call);
}

/* From here until release(), the call counts as unanswered and holds its connection. */
static void
retain(struct client_call *call)
{
	call->front->calls++;
	origin_hold(&call->origin);
	front_wake(call->front);
}

static void
release(struct client_call *call)
{
	call->front->calls--;
	origin_release(&call->origin);
	discard(call);
}

/* Fills in call->waiting. A call that cannot wait is dropped, and its client will retransmit it. */
static bool
prepare_to_wait(struct client_call *call, int64_t retry_at)
{
	call->waiting = (struct waiting_call){
		.connection = client_serial(call->origin.client),
		.xid = call->origin.xid,
		.bytes = sizeof(*call) + call->request.call.record->size,
		.retry_at = retry_at,
	};
	return wait_queue_accepts(&call->gate->waiting, &call->waiting);
}

/* Does for a GETACL that a limit has refused what Linux does for other calls. */
static void
retry_later(struct client_call *call, int64_t now)
{
	struct request *request = &call->request;

	assert(!proc_mutates(request->call.proc));
	budget_cancel(call->charge);
	if (!prepare_to_wait(call, now + request->deferral + RETRY_DELAY)) {
		release(call);
		return;
	}
	reply_clear(&request->reply);
	request->deferral = 0;
	wait_queue_add(&call->gate->waiting, &call->waiting);
}

static bool
suggests_other_root(const struct export *export, struct request *request)
{
	nfsstat3 status = reply_status(&request->reply);
	const fattr3 *root;

	if (status == NFS3ERR_STALE || request->reply.rpc.verdict == VERDICT_DENIED)
		return true;
	if (request->call.proc->id != NFS3_GETATTR && request->call.proc->id != NFS3_FSINFO)
		return false;
	if (status != NFS3_OK)
		return status == NFS3ERR_ACCES;
	if (!export->identified || !handle_is(&export->root.handle, &request->call.args.handle))
		return false;
	root = reply_attributes(&request->reply, request->call.proc);
	return root != NULL && !identity_has_attributes(&export->root, root);
}

/* An export can change or go while its connections last, and the probes would not show it. */
static void
doubt_root_after(struct client_call *call)
{
	struct request *request = &call->request;
	const struct linkset *links = &call->gate->export->links;

	if (!suggests_other_root(call->gate->export, request))
		return;
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (request->note.source != SOURCE_NAS || request->note.link == i)
			links->links[i]->root_in_doubt = true;
}

static void
on_complete(struct request *request, void *context)
{
	struct client_call *call = context;
	int64_t now = clock_now();

	if (request->outcome != OUTCOME_REPLIED) {
		assert(request->outcome == OUTCOME_STOPPED);
		settle(call, NULL, now);
		budget_refund(call->charge, now);
	} else if (reply_status(&request->reply) == NFS3ERR_JUKEBOX &&
		   !proc_retried_after_jukebox(request->call.proc)) {
		retry_later(call, now);
		return;
	} else {
		struct handle scratch;

		doubt_root_after(call);
		tap_offer(call->front->tap, call->gate->export, request, call->admitted_at, now);
		translate_reply(call->gate->export, &request->call, &request->reply, &scratch);
		answer(call, now);
	}
	release(call);
}

static enum dispatched
refuse(struct client_call *call, nfsstat3 status)
{
	int64_t now = clock_now();

	reply_set_status(&call->request.reply, status);
	if (call->gate != NULL)
		tap_offer(call->front->tap, call->gate->export, &call->request, now, now);
	answer(call, now);
	discard(call);
	return DISPATCH_TAKEN;
}

/* Finds the export of the call's first handle, and makes that handle the NAS's. */
static struct gate *
find_gate(struct front *front, struct call *call)
{
	for (size_t i = 0; i < front->service->config->export_count; i++)
		if (!front->gates[i].export->config->retired &&
		    handle_unwrap(export_tag(front->gates[i].export), &call->args.handle))
			return &front->gates[i];
	return NULL;
}

/*
 * A WRITE's data counts twice, for the copy that libnfs keeps, and so do entries and a SETACL's
 * lists, for ours.
 */
static size_t
cost_of(const struct call *call)
{
	size_t payload = call_payload(call);

	if (call->proc->id == PROC_GETACL)
		payload = ACL_LISTS_MAX;
	else if (call->proc->id == PROC_SETACL)
		payload = call->args.setacl.lists.size;
	return CALL_OVERHEAD + call->record->size +
	       (proc_lists(call->proc) ? 2 * payload : payload);
}

/* Whether the last run may have carried it out. Such calls are few, so the budget lets them in. */
static bool
is_inherited(const struct front *front, uint64_t fingerprint)
{
	struct journal_note note;

	return fingerprint != 0 && journal_recall(front->service->journal, fingerprint, &note);
}

/* A SETACL is not refused, as it would lose its place in the order of changes while we held it. */
static void
make_refusable(struct client_call *call, int64_t now)
{
	struct company *users = &call->front->users;
	const struct proc *proc = call->request.call.proc;

	company_note(users, call->request.call.caller.uid, now);
	call->request.in_company = company_is_mixed(users, USER_MEMORY, now);
	if (proc_retried_after_jukebox(proc) || !proc_mutates(proc))
		call->request.refusable = (uint32_t)call->charge.bytes;
}

/* For a call that has been retained, and whose charge has been taken. */
static void
start(struct client_call *call, struct charge charge, int64_t now)
{
	call->charge = charge;
	if (call->front->service->config->limit_count > 0 &&
	    !is_inherited(call->front, call->request.fingerprint))
		make_refusable(call, now);
	if (call->admitted_at == 0)
		call->admitted_at = now;
	request_pass(&call->request, call->gate->stages, on_complete, call);
}

static struct charge
charge_for(struct client_call *call)
{
	return (struct charge){ &call->gate->share, cost_of(&call->request.call) };
}

/* A copy is never refused: the client would send it under a new XID, and it would happen twice. */
static enum dispatched
admit(struct client_call *call, const struct arrival *arrival)
{
	const struct proc *proc = call->request.call.proc;
	struct charge charge = charge_for(call);
	int64_t now = clock_now();
	enum admission admission = wait_queue_needs_room(&call->gate->waiting)
					   ? budget_when_full(charge.share, now)
					   : budget_admit(charge, now);
	uint64_t fingerprint = 0;
	bool accepted;

	if (admission == ADMIT_LATER) {
		discard(call);
		return DISPATCH_LATER;
	}
	if (proc_mutates(proc))
		fingerprint =
			duplicates_fingerprint(&arrival->header, arrival->caller, arrival->record);
	if (admission == ADMIT_NEVER && is_inherited(call->front, fingerprint)) {
		budget_take(charge);
		admission = ADMIT_NOW;
	}
	accepted = admission == ADMIT_NOW ||
		   (!proc_retried_after_jukebox(proc) && prepare_to_wait(call, 0));
	if (fingerprint != 0 && echo_if_copy(call->front, &call->origin, fingerprint, accepted)) {
		if (admission == ADMIT_NOW)
			budget_cancel(charge);
		discard(call);
		return DISPATCH_TAKEN;
	}
	if (!accepted) {
		if (proc_retried_after_jukebox(proc))
			return refuse(call, NFS3ERR_JUKEBOX);
		discard(call);
		return DISPATCH_TAKEN;
	}
	call->request.fingerprint = fingerprint;
	retain(call);
	if (admission == ADMIT_NOW)
		start(call, charge, now);
	else
		wait_queue_add(&call->gate->waiting, &call->waiting);
	return DISPATCH_TAKEN;
}

static struct client_call *
first_waiting(struct gate *gate, int64_t now)
{
	struct waiting_call *first = wait_queue_first(&gate->waiting, now);

	return first != NULL ? CONTAINER_OF(first, struct client_call, waiting) : NULL;
}

/* A SETACL goes on though its connection has closed, as a copy on another may be waiting for it. */
static void
resume_waiting(struct gate *gate, int64_t now)
{
	struct client_call *call;

	while ((call = first_waiting(gate, now)) != NULL) {
		struct charge charge = charge_for(call);
		bool wanted = call->request.fingerprint != 0 || !client_closed(call->origin.client);

		if (wanted && budget_admit(charge, now) != ADMIT_NOW)
			return;
		wait_queue_remove_first(&gate->waiting);
		if (wanted)
			start(call, charge, now);
		else
			release(call);
	}
}

void
nfs_resume_waiting(struct front *front)
{
	int64_t now = clock_now();

	for (size_t i = 0; i < front->service->config->export_count; i++)
		resume_waiting(&front->gates[i], now);
}

void
nfs_cancel_waiting(struct front *front)
{
	for (size_t i = 0; i < front->service->config->export_count; i++) {
		struct client_call *call;

		while ((call = first_waiting(&front->gates[i], INT64_MAX)) != NULL) {
			wait_queue_remove_first(&front->gates[i].waiting);
			settle(call, NULL, clock_now());
			release(call);
		}
	}
}

static struct client_call *
new_call(struct front *front)
{
	struct client_call *call = front->spare;

	front->spare = NULL;
	return call != NULL ? memset(call, 0, sizeof(*call)) : NEW(struct client_call);
}

enum dispatched
nfs_serve(const struct arrival *arrival)
{
	const struct rpc_header *header = &arrival->header;
	struct client_call *call = new_call(arrival->front);
	struct call *decoded = &call->request.call;
	nfsstat3 status;

	call->front = arrival->front;
	call->origin = *arrival->origin;
	decoded->caller = *arrival->caller;
	if (!call_decode(decoded, proc_on_files(header->program, header->procedure),
			 arrival->record, header->size)) {
		origin_answer_status(&call->origin,
				     (struct rpc_status){ .verdict = VERDICT_GARBAGE });
		discard(call);
		return DISPATCH_TAKEN;
	}
	call->gate = find_gate(call->front, decoded);
	if (call->gate == NULL)
		return refuse(call, NFS3ERR_STALE);
	status = translate_call(call->gate->export, decoded);
	return status == NFS3_OK ? admit(call, arrival) : refuse(call, status);
}
