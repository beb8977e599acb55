#include "proxy/front/nfs_server.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/core/trace_ring.h"
#include "proxy/front/client_conn.h"
#include "proxy/front/delayed_reply.h"
#include "proxy/front/drc.h"
#include "proxy/front/translate.h"
#include "proxy/kernel/kernel_cache.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* This covers what the stages and libnfs allocate for any call, and the head of its reply. */
#define CALL_OVERHEAD 8192

/*
 * The worker counts as contended for this long after a second user's call. It is long, because a
 * user who returns after it must wait behind all the input that the front has left unread.
 */
#define CONTENTION_WINDOW (10 * SECOND)

/* This is the minimum time before we retry a call that a limit has refused. */
#define RETRY_DELAY (100 * MILLISECOND)

/*
 * A LOOKUP whose handle cannot be wrapped yet (see translate_handle()) is retried for this long
 * before it gets JUKEBOX, which makes Linux sleep for 5 s.
 */
#define HANDLE_FORM_WAIT (2 * SECOND)

/* A client_call lasts from the decoding of an NFS call until its reply is queued. */
struct client_call {
	struct request request;
	struct front *front;
	struct rpc_peer peer;
	struct front_export *front_export;
	struct mem_charge charge;
	int64_t admitted_at; /* 0 if the call was not admitted */
	struct waiting_call waiting;
	struct handle nas_handles[2]; /* the call's handles point here if they were packed */
};

static void
complete_drc_entry(const struct client_call *call, const struct drc_reply *reply, int64_t now)
{
	uint64_t fingerprint = call->request.mutation.fingerprint;

	if (fingerprint != 0)
		drc_complete(call->front->shared.drc, fingerprint, reply, now);
}

static void
send_reply(struct client_call *call, int64_t now)
{
	_Alignas(uint32_t) char head[REPLY_HEAD_MAX];
	struct request *request = &call->request;
	struct encoded_reply encoded = { .record = request->reply.record, .charge = call->charge };

	encoded.head.iov_base = head;
	encoded.head.iov_len = reply_encode(&request->reply, request->call.proc, call->peer.xid,
					    head, &encoded.tail);
	complete_drc_entry(
		call,
		&(struct drc_reply){ .bytes = encoded.head,
				     .is_write = request->call.proc->id == NFS3_WRITE,
				     .undelivered = client_conn_is_closed(call->peer.conn) },
		now);
	if (call->front_export == NULL)
		call_stats_record_stray(call->front->stats);
	else
		call_stats_record(call->front->stats, call->front_export->share.export, request,
				  call->admitted_at, now);
	/* A retransmission meanwhile gets the same JUKEBOX from the DRC, and is not executed. */
	if (request->jukebox_delay > 0 &&
	    delayed_reply_add(call->front, &call->peer, &encoded.head, request->jukebox_delay))
		mem_budget_cancel(call->charge);
	else
		rpc_peer_send_reply(&call->peer, &encoded);
}

static void
free_call(struct client_call *call)
{
	request_clear(&call->request);
	if (call->front->spare_call == NULL)
		call->front->spare_call = call;
	else
		free(call);
}

/* From its admission until here, a call counts in pending_calls and holds its connection. */
static void
end_call(struct client_call *call)
{
	call->front->pending_calls--;
	rpc_peer_release(&call->peer);
	free_call(call);
}

/*
 * Fills in call->waiting, and returns true if the admit queue accepts it. Otherwise the call must
 * be dropped, and the client will retransmit it.
 */
static bool
prepare_to_wait(struct client_call *call, int64_t retry_at)
{
	call->waiting = (struct waiting_call){
		.conn_serial = client_conn_serial(call->peer.conn),
		.xid = call->peer.xid,
		.bytes = sizeof(*call) + call->request.call.record->size,
		.retry_at = retry_at,
	};
	return admit_queue_accepts(&call->front_export->admit_queue, &call->waiting);
}

/*
 * Linux retries other calls after JUKEBOX, but not a GETACL that a limit has refused. A LOOKUP is
 * retried if the handle that it has found cannot be given out yet.
 */
static bool
needs_retry(struct client_call *call, int64_t now)
{
	struct request *request = &call->request;
	const nfs_fh3 *found = &request->reply.results.lookup.LOOKUP3res_u.resok.object;
	nfsstat3 status = reply_status(&request->reply);
	struct handle ours;

	if (status == NFS3ERR_JUKEBOX)
		return !proc_retried_after_jukebox(request->call.proc);
	if (kernel_cache_delays(call->front_export->export->kernel, request, call->admitted_at,
				now))
		return true;
	return status == NFS3_OK && request->call.proc->id == NFS3_LOOKUP &&
	       found->data.data_len >= HANDLE_LONG_MIN &&
	       now - call->admitted_at < HANDLE_FORM_WAIT &&
	       translate_handle(call->front_export->export, found, &ours) == NFS3ERR_JUKEBOX;
}

static void
retry_later(struct client_call *call, int64_t now)
{
	struct request *request = &call->request;

	assert(!proc_mutates(request->call.proc));
	mem_budget_cancel(call->charge);
	if (!prepare_to_wait(call, now + request->jukebox_delay + RETRY_DELAY)) {
		end_call(call);
		return;
	}
	request_reset(request);
	request->jukebox_delay = 0;
	admit_queue_add(&call->front_export->admit_queue, &call->waiting);
}

static bool
root_may_have_changed(const struct export *export, struct request *request)
{
	nfsstat3 status = reply_status(&request->reply);
	const fattr3 *root;

	if (status == NFS3ERR_STALE || request->reply.rpc.result == RPC_RESULT_AUTH_ERROR)
		return true;
	if (request->call.proc->id != NFS3_GETATTR && request->call.proc->id != NFS3_FSINFO)
		return false;
	if (status != NFS3_OK)
		return status == NFS3ERR_ACCES;
	if (!export->identified ||
	    !handle_matches(&export->root.handle, &request->call.args.handle))
		return false;
	root = reply_attributes(&request->reply, request->call.proc);
	return root != NULL && !identity_has_attributes(&export->root, root);
}

/*
 * An export can be replaced or removed while its connections stay up, and the NULL probes would not
 * notice. So a suspicious reply makes the monitor check the root on the link that gave it, or on
 * all links if a cache answered.
 */
static void
check_root_after_reply(struct client_call *call)
{
	struct request *request = &call->request;
	const struct linkset *links = &call->front_export->export->links;

	if (!root_may_have_changed(call->front_export->export, request))
		return;
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (request->trace.source != SOURCE_NAS || request->trace.link == i)
			links->links[i]->root_suspect = true;
}

static void
on_complete(struct request *request, void *context)
{
	struct client_call *call = context;
	int64_t now = call->front->now = clock_now();

	if (request->outcome != OUTCOME_REPLIED) {
		assert(request->outcome == OUTCOME_STOPPED);
		complete_drc_entry(call, NULL, now);
		mem_budget_uncharge(call->charge, now);
	} else if (kernel_cache_change_caller(call->front_export->export->kernel, request)) {
		request_reset(request);
		request_submit(request, call->front_export->stages, on_complete, call);
		return;
	} else if (needs_retry(call, now)) {
		retry_later(call, now);
		return;
	} else {
		struct handle scratch;

		check_root_after_reply(call);
		trace_ring_submit(call->front->trace_ring, call->front_export->export, request,
				  call->admitted_at, now);
		kernel_cache_record(call->front_export->export->kernel, request, call->admitted_at,
				    now);
		translate_reply(call->front_export->export, &request->call, &request->reply,
				&scratch);
		send_reply(call, now);
	}
	end_call(call);
}

static enum dispatch_result
reply_with_error(struct client_call *call, nfsstat3 status)
{
	int64_t now = clock_now();

	reply_set_status(&call->request.reply, status);
	if (call->front_export != NULL)
		trace_ring_submit(call->front->trace_ring, call->front_export->export,
				  &call->request, now, now);
	send_reply(call, now);
	free_call(call);
	return DISPATCH_DONE;
}

/* Finds the export of the call's first handle, and unwraps that handle into the NAS's. */
static struct front_export *
find_export(struct front *front, struct call *call, struct handle *scratch)
{
	for (size_t i = 0; i < front->shared.active->config->export_count; i++)
		if (!front->exports[i].export->config->retired &&
		    handle_unwrap(export_tag(front->exports[i].export), &call->args.handle,
				  scratch))
			return &front->exports[i];
	return NULL;
}

/*
 * Returns the bytes to charge for a call. A WRITE's data counts twice, because libnfs copies it. So
 * do a listing's entries and a SETACL's lists, because we copy them.
 */
static size_t
memory_cost(const struct call *call)
{
	size_t payload = call_payload_size(call);

	if (call->proc->id == PROC_GETACL)
		payload = ACL_LISTS_MAX;
	else if (call->proc->id == PROC_SETACL)
		payload = call->args.setacl.lists.size;
	return CALL_OVERHEAD + call->record->size +
	       (proc_is_readdir(call->proc) ? 2 * payload : payload);
}

/*
 * Returns true if the previous run may have executed the call, so it must not get JUKEBOX. Such
 * calls are few, and are admitted beyond the budget.
 */
static bool
is_in_journal(const struct front *front, uint64_t fingerprint)
{
	struct journal_entry record;

	return fingerprint != 0 && journal_lookup(front->shared.journal, fingerprint, &record);
}

/*
 * Fills in what the limits stage needs. A SETACL must not be refused, because it would lose its
 * place in the order of mutations while it waited for our retry.
 */
static void
prepare_for_limits(struct client_call *call, int64_t now)
{
	struct contention *contention = &call->front->contention;
	const struct proc *proc = call->request.call.proc;

	contention_record(contention, call->request.call.caller.uid, now);
	call->request.origin.contended = contention_exists(contention, CONTENTION_WINDOW, now);
	if (proc_retried_after_jukebox(proc) || !proc_mutates(proc))
		call->request.origin.refusable_bytes = (uint32_t)call->charge.bytes;
}

/* `charge` must have been charged. */
static void
submit_call(struct client_call *call, struct mem_charge charge, int64_t now)
{
	call->charge = charge;
	if (call->front->shared.active->config->limit_count > 0 &&
	    !is_in_journal(call->front, call->request.mutation.fingerprint))
		prepare_for_limits(call, now);
	if (call->admitted_at == 0)
		call->admitted_at = now;
	call->request.arrived_at = now;
	request_submit(&call->request, call->front_export->stages, on_complete, call);
}

static struct mem_charge
charge_for(struct client_call *call)
{
	return (struct mem_charge){ &call->front_export->share, memory_cost(&call->request.call) };
}

/* Returns the call's key in the duplicate request cache, or 0 if the call is not a mutation. */
static uint64_t
mutation_fingerprint(const struct client_call *call, const struct incoming_call *incoming)
{
	if (!proc_mutates(call->request.call.proc))
		return 0;
	return drc_fingerprint(&incoming->header, incoming->caller, incoming->record);
}

/*
 * Submits, queues or refuses a call. A retransmitted mutation is never refused with JUKEBOX: the
 * client would resend it under a new XID, and it would be executed twice.
 */
static enum dispatch_result
admit_call(struct client_call *call, const struct incoming_call *incoming)
{
	const struct proc *proc = call->request.call.proc;
	struct mem_charge charge = charge_for(call);
	int64_t now = call->front->now;
	enum mem_admission admission = admit_queue_has_ready(&call->front_export->admit_queue)
					       ? mem_budget_admission_when_full(charge.share, now)
					       : mem_budget_admit(charge, now);
	uint64_t fingerprint;
	bool accepted;

	if (admission == ADMIT_LATER) {
		free_call(call);
		return DISPATCH_LATER;
	}
	fingerprint = mutation_fingerprint(call, incoming);
	if (admission == ADMIT_REFUSED && is_in_journal(call->front, fingerprint)) {
		mem_budget_charge(charge);
		admission = ADMIT_NOW;
	}
	accepted = admission == ADMIT_NOW ||
		   (!proc_retried_after_jukebox(proc) && prepare_to_wait(call, 0));
	if (fingerprint != 0 &&
	    drc_handle_retransmission(call->front, &call->peer, fingerprint, accepted)) {
		if (admission == ADMIT_NOW)
			mem_budget_cancel(charge);
		free_call(call);
		return DISPATCH_DONE;
	}
	if (!accepted) {
		if (proc_retried_after_jukebox(proc))
			return reply_with_error(call, NFS3ERR_JUKEBOX);
		free_call(call);
		return DISPATCH_DONE;
	}
	call->request.mutation.fingerprint = fingerprint;
	call->front->pending_calls++;
	rpc_peer_hold(&call->peer);
	front_wake(call->front);
	if (admission == ADMIT_NOW)
		submit_call(call, charge, now);
	else
		admit_queue_add(&call->front_export->admit_queue, &call->waiting);
	return DISPATCH_DONE;
}

/*
 * A retransmitted mutation gets the reply to the original, even if a reload has since made its
 * export read-only or removed it.
 */
static enum dispatch_result
refuse_call(struct client_call *call, const struct incoming_call *incoming, nfsstat3 status)
{
	uint64_t fingerprint = mutation_fingerprint(call, incoming);

	if (fingerprint != 0 &&
	    drc_handle_retransmission(call->front, &call->peer, fingerprint, false)) {
		free_call(call);
		return DISPATCH_DONE;
	}
	return reply_with_error(call, status);
}

static struct client_call *
first_waiting(struct front_export *front_export, int64_t now)
{
	struct waiting_call *first = admit_queue_first(&front_export->admit_queue, now);

	return first != NULL ? CONTAINER_OF(first, struct client_call, waiting) : NULL;
}

/*
 * A SETACL is submitted even if its connection has closed, because a retransmission on another
 * connection may be waiting for its reply.
 */
static void
resume_waiting(struct front_export *front_export, int64_t now)
{
	struct client_call *call;

	while ((call = first_waiting(front_export, now)) != NULL) {
		struct mem_charge charge = charge_for(call);
		bool wanted = call->request.mutation.fingerprint != 0 ||
			      !client_conn_is_closed(call->peer.conn);

		if (wanted && mem_budget_admit(charge, now) != ADMIT_NOW)
			return;
		admit_queue_remove_first(&front_export->admit_queue);
		if (wanted)
			submit_call(call, charge, now);
		else
			end_call(call);
	}
}

void
nfs_server_resume_waiting(struct front *front)
{
	int64_t now = clock_now();

	for (size_t i = 0; i < front->shared.active->config->export_count; i++)
		resume_waiting(&front->exports[i], now);
}

void
nfs_server_cancel_waiting(struct front *front)
{
	for (size_t i = 0; i < front->shared.active->config->export_count; i++) {
		struct client_call *call;

		while ((call = first_waiting(&front->exports[i], INT64_MAX)) != NULL) {
			admit_queue_remove_first(&front->exports[i].admit_queue);
			complete_drc_entry(call, NULL, clock_now());
			end_call(call);
		}
	}
}

static struct client_call *
new_call(struct front *front)
{
	struct client_call *call = front->spare_call;

	front->spare_call = NULL;
	return call != NULL ? memset(call, 0, sizeof(*call)) : NEW(struct client_call);
}

enum dispatch_result
nfs_server_dispatch(const struct incoming_call *incoming)
{
	const struct rpc_header *header = &incoming->header;
	struct client_call *call = new_call(incoming->front);
	struct call *decoded = &call->request.call;
	nfsstat3 status;

	call->front = incoming->front;
	call->peer = *incoming->peer;
	decoded->caller = *incoming->caller;
	if (!call_decode(decoded, proc_find_file_proc(header->program, header->procedure),
			 incoming->record, header->size)) {
		rpc_peer_send_status(&call->peer,
				     (struct rpc_status){ .result = RPC_RESULT_GARBAGE_ARGS });
		free_call(call);
		return DISPATCH_DONE;
	}
	call->front_export = find_export(call->front, decoded, &call->nas_handles[0]);
	if (call->front_export == NULL)
		return refuse_call(call, incoming, NFS3ERR_STALE);
	if (kernel_cache_refuses(call->front_export->export->kernel, decoded))
		return refuse_call(call, incoming, NFS3ERR_ACCES);
	status = translate_call(call->front_export->export, decoded, &call->nas_handles[1]);
	return status == NFS3_OK ? admit_call(call, incoming) : refuse_call(call, incoming, status);
}
