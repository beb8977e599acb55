#include "proxy/locks/nlm_call.h"

#include <stdlib.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/locks/lockd.h"

/* A probe TEST's svid is below our owners', and far above those that Linux counts up from 0. */
#define PROBE_SVID 0x3fffffffU

static nlmstat4
reply_nlm_status(const struct nlm_call *call, const struct reply *reply)
{
	char server[ADDRESS_TEXT_SIZE];

	if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		log_ratelimited(
			"%s: the lock manager at %s rejects the call %s: %s",
			ESCAPED(lock_owner_export_name(call->owner)),
			call->proc == PROC_NLM_GRANTED
				? "localhost"
				: address_format(&call->owner->host->endpoints.server, server),
			call->rpc.proc->name, rpc_result_text(reply->rpc.result));
		return NLM4_FAILED;
	}
	return call->proc == PROC_NLM_TEST ? reply->results.nlm_test.reply.status
					   : reply->results.nlm.status;
}

static void
on_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct nlm_call *call = CONTAINER_OF(task, struct nlm_call, task);

	call->owner->activity = OWNER_IDLE;
	call->outcome = outcome;
	call->status = NLM4_FAILED;
	if (outcome == OUTCOME_REPLIED) {
		call->status = reply_nlm_status(call, reply);
		call->holder = &reply->results.nlm_test.reply.nlm4_testreply_u.lock.holder;
	} else if (task->bad_reply) {
		/* A retry would get the same undecodable reply, so the call fails. */
		call->outcome = OUTCOME_REPLIED;
		if (call->proc == PROC_NLM_LOCK)
			lock_owner_mark_uncertain(call->owner, call->range);
	}
	call->done(call->owner, call);
	if (outcome == OUTCOME_REPLIED)
		reply_clear(reply);
	lock_owner_schedule(call->owner);
	free(call);
}

static struct nlm_call *
new_call(struct lock_owner *owner, const struct nlm_call *init, const struct credential *caller,
	 struct handle *file, uint32_t svid)
{
	struct nlm_call *call = NEW(struct nlm_call);
	union proc_args *args = &call->rpc.args;
	nlm_cookie cookie = { { sizeof(call->task.xid), (char *)&call->task.xid } };
	uint32_t exclusive = init->range.mode == RANGE_EXCLUSIVE;
	nlm4_lock lock = { .caller_name = call->caller_name,
			   .fh = { { file->size, file->data } },
			   .oh = call->owner_handle,
			   .svid = svid,
			   .l_offset = init->range.first,
			   .l_len = lock_range_length(init->range) };

	*call = *init;
	call->owner = owner;
	call->rpc.proc = &procs[init->proc];
	call->rpc.caller = *caller;
	call->task =
		(struct rpc_task){ .call = &call->rpc, .xid = rpc_task_new_xid(), .done = on_done };
	snprintf(call->caller_name, sizeof(call->caller_name), "%s", owner->caller.machine);
	if (call->caller_name[0] == '\0')
		gethostname(call->caller_name, sizeof(call->caller_name) - 1);
	snprintf(call->owner_handle, sizeof(call->owner_handle), "%u@nfsplus", svid);
	if (init->proc == PROC_NLM_LOCK)
		args->nlm_lock = (NLM4_LOCKargs){ cookie,        0,
						  exclusive,     lock,
						  init->reclaim, owner->nsm_state };
	else if (init->proc == PROC_NLM_UNLOCK)
		args->nlm_unlock = (NLM4_UNLOCKargs){ cookie, lock };
	else
		args->nlm_test = (NLM4_TESTargs){ cookie, exclusive, lock };
	return call;
}

void
nlm_call_nas(struct lock_owner *owner, const struct nlm_call *init, const struct credential *caller)
{
	struct nlm_call *call =
		new_call(owner, init, caller, &owner->file->nas_handle,
			 init->tested_mode != RANGE_UNLOCKED ? PROBE_SVID : owner->svid);

	owner->activity = OWNER_CALLING_NAS;
	nas_conn_send(owner->host->link->conn.rpc_conn, &call->task);
}

bool
nlm_call_lockd(struct lock_owner *owner, const struct nlm_call *init)
{
	struct nlm_call *call = new_call(owner, init, &owner->caller, &owner->file->handle,
					 owner->kernel_owner.svid);

	if (!lockd_send(owner->table->lockd, owner->kernel_owner.ipv6, &call->task)) {
		free(call);
		return false;
	}
	owner->activity = OWNER_CALLING_LOCKD;
	return true;
}
