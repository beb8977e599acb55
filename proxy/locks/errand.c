#include "proxy/locks/errand.h"

#include <stdlib.h>
#include <unistd.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/locks/lockd.h"

/* Below those of our holdings, and far above those that Linux counts up from 0. */
#define STRANGER 0x3fffffffU

static nlmstat4
status_of(const struct errand *errand, const struct reply *reply)
{
	if (reply->rpc.result != RPC_RESULT_SUCCESS) {
		log_ratelimited("a lock manager does not take %s: %s", errand->call.proc->name,
				rpc_result_text(reply->rpc.result));
		return NLM4_FAILED;
	}
	return errand->proc == PROC_NLM_TEST ? reply->results.nlm_test.reply.status
					     : reply->results.nlm.status;
}

static void
on_done(struct rpc_task *exchange, enum request_outcome outcome, struct reply *reply)
{
	struct errand *errand = CONTAINER_OF(exchange, struct errand, exchange);
	struct holding *holding = errand->holding;

	holding->activity = ACTIVITY_NONE;
	if (outcome == OUTCOME_REPLIED) {
		errand->done(holding, errand, outcome, status_of(errand, reply),
			     &reply->results.nlm_test.reply.nlm4_testreply_u.lock.holder);
		reply_clear(reply);
	} else if (exchange->bad_reply) {
		/* To ask again would only get the same. */
		if (errand->proc == PROC_NLM_LOCK)
			holding_doubt(holding, errand->range);
		errand->done(holding, errand, OUTCOME_REPLIED, NLM4_FAILED, NULL);
	} else {
		errand->done(holding, errand, outcome, NLM4_FAILED, NULL);
	}
	holding_poke(holding);
	free(errand);
}

static struct errand *
prepare(struct holding *holding, const struct errand *model, const struct credential *caller,
	struct handle *file, uint32_t svid)
{
	struct errand *errand = NEW(struct errand);
	union proc_args *args = &errand->call.args;
	nlm_cookie cookie = { { sizeof(errand->exchange.xid), (char *)&errand->exchange.xid } };
	uint32_t exclusive = model->range.mode == MODE_EXCLUSIVE;
	nlm4_lock lock = { .caller_name = errand->name,
			   .fh = { { file->size, file->data } },
			   .oh = errand->owner,
			   .svid = svid,
			   .l_offset = model->range.first,
			   .l_len = range_length(model->range) };

	*errand = *model;
	errand->holding = holding;
	errand->call.proc = &procs[model->proc];
	errand->call.caller = *caller;
	errand->exchange = (struct rpc_task){ .call = &errand->call,
					      .xid = rpc_task_new_xid(),
					      .done = on_done };
	snprintf(errand->name, sizeof(errand->name), "%s", holding->caller.machine);
	if (errand->name[0] == '\0')
		gethostname(errand->name, sizeof(errand->name) - 1);
	snprintf(errand->owner, sizeof(errand->owner), "%u@nfsplus", svid);
	if (model->proc == PROC_NLM_LOCK)
		args->nlm_lock = (NLM4_LOCKargs){ cookie,        0, exclusive, lock, model->reclaim,
						  holding->state };
	else if (model->proc == PROC_NLM_UNLOCK)
		args->nlm_unlock = (NLM4_UNLOCKargs){ cookie, lock };
	else
		args->nlm_test = (NLM4_TESTargs){ cookie, exclusive, lock };
	return errand;
}

void
errand_to_nas(struct holding *holding, const struct errand *model, const struct credential *caller)
{
	struct errand *errand = prepare(holding, model, caller, &holding->file->nas_handle,
					model->checks != MODE_NONE ? STRANGER : holding->svid);

	holding->activity = ACTIVITY_ASKING;
	line_send(&holding->post->line, &errand->exchange);
}

bool
errand_to_lockd(struct holding *holding, const struct errand *model)
{
	struct errand *errand = prepare(holding, model, &holding->caller, &holding->file->handle,
					holding->owner.svid);

	if (!lockd_send(holding->desk->lockd, holding->owner.ipv6, &errand->exchange)) {
		free(errand);
		return false;
	}
	holding->activity = ACTIVITY_WAKING;
	return true;
}
