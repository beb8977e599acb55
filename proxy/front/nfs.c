#include "proxy/front/nfs.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/front/deferrals.h"
#include "proxy/front/echoes.h"
#include "proxy/front/translate.h"
#include "proxy/trace/tap.h"

/* What the stages and libnfs allocate for any call, and the head of its reply. */
#define CALL_OVERHEAD 8192

/* Long, as a user who comes back after it waits behind all that the front has left unread. */
#define USER_MEMORY (10 * SECOND)

struct client_call {
	struct request request;
	struct front *front;
	struct origin origin;
	struct gate *gate;
	struct charge charge;
	int64_t admitted_at; /* 0 for one that was not */
};

static void
settle(const struct client_call *call, const struct iovec *reply)
{
	const struct request *request = &call->request;

	if (request->fingerprint != 0)
		duplicates_settle(call->front->service->duplicates, request->fingerprint,
				  request->call.proc->id == NFS3_WRITE, reply);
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
	settle(call, &answer.head);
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

static void
on_complete(struct request *request, void *context)
{
	struct client_call *call = context;

	if (request->outcome == OUTCOME_REPLIED) {
		struct handle scratch;
		int64_t now = clock_now();

		tap_offer(call->front->tap, call->gate->export, request, call->admitted_at, now);
		translate_reply(call->gate->export, &request->call, &request->reply, &scratch);
		answer(call, now);
	} else {
		assert(request->outcome == OUTCOME_STOPPED);
		settle(call, NULL);
		budget_refund(call->charge, clock_now());
	}
	call->front->calls--;
	origin_release(&call->origin);
	discard(call);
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

	return fingerprint != 0 &&
	       journal_recall(front->service->journal, fingerprint, &note, clock_now());
}

static void
make_refusable(struct client_call *call, int64_t now)
{
	struct company *users = &call->front->users;

	company_note(users, call->request.call.caller.uid, now);
	call->request.in_company = company_is_mixed(users, USER_MEMORY, now);
	call->request.refusable = (uint32_t)call->charge.bytes;
}

/* A copy is never refused: the client would send it under a new XID, and it would happen twice. */
static enum dispatched
admit(struct client_call *call, const struct arrival *arrival)
{
	struct charge charge = { &call->gate->share, cost_of(&call->request.call) };
	int64_t now = clock_now();
	enum admission admission = budget_admit(charge, now);
	uint64_t fingerprint = 0;

	if (admission == ADMIT_LATER) {
		discard(call);
		return DISPATCH_LATER;
	}
	if (proc_mutates(call->request.call.proc))
		fingerprint =
			duplicates_fingerprint(&arrival->header, arrival->caller, arrival->record);
	if (admission == ADMIT_NEVER && is_inherited(call->front, fingerprint)) {
		budget_take(charge);
		admission = ADMIT_NOW;
	}
	if (fingerprint != 0 &&
	    echo_if_copy(call->front, &call->origin, fingerprint, admission == ADMIT_NOW)) {
		if (admission == ADMIT_NOW)
			budget_cancel(charge);
		discard(call);
		return DISPATCH_TAKEN;
	}
	if (admission == ADMIT_NEVER)
		return refuse(call, NFS3ERR_JUKEBOX);
	call->request.fingerprint = fingerprint;
	call->charge = charge;
	if (call->front->service->config->limit_count > 0 &&
	    !is_inherited(call->front, fingerprint))
		make_refusable(call, now);
	call->admitted_at = now;
	call->front->calls++;
	origin_hold(&call->origin);
	front_wake(call->front);
	request_pass(&call->request, call->gate->stages, on_complete, call);
	return DISPATCH_TAKEN;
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
