#include "proxy/meta/import_prep.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "metacache/import.h"
#include "proxy/core/meta_clock.h"
#include "proxy/lib/memory.h"

/* A LOOKUP in a huge directory reads pages for this long. The next one goes on from there. */
#define MAX_PAGING_TIME (200 * MILLISECOND)

struct import_prep {
	struct stage *stage;
	const struct meta_stage_params *params;
	struct waitq *waitq;
	struct request *request;
	request_callback *done;

	bool checked, paged; /* an ACCESS or GETATTR, and a page, have been tried */
	uint64_t cookie;     /* of the last page that was tried */
	int64_t deadline;    /* for further pages */
	uint64_t inflight_key;
};

/* Returns the procedure to send next, or NFS3_NULL if there is none. */
static unsigned
choose_proc(const struct import_prep *prep, const struct import_target *target, int64_t now)
{
	if (!target->shareable || target->changing || target->refused)
		return NFS3_NULL;
	if (!target->permitted)
		return prep->checked ? NFS3_NULL : NFS3_ACCESS;
	if (!target->attrs_valid && target->attributes.type == NF3DIR)
		return prep->checked ? NFS3_NULL : NFS3_GETATTR;
	if (target->wants_page &&
	    (!prep->paged || (target->cookie != prep->cookie && now < prep->deadline)))
		return NFS3_READDIRPLUS;
	return NFS3_NULL;
}

static uint64_t
inflight_key(const struct import_prep *prep, unsigned proc)
{
	const struct call *call = &prep->request->call;
	uint64_t words[] = { (uintptr_t)prep->params->meta_export, proc,
			     handle_hash(&call->args.handle),
			     proc == NFS3_ACCESS ? credential_hash(&call->caller) : prep->cookie };

	return XXH3_64bits(words, sizeof(words));
}

static bool advance(struct import_prep *prep);

static void
resume(struct import_prep *prep, enum request_outcome outcome)
{
	struct import_prep ended = *prep;

	if (outcome != OUTCOME_STOPPED && advance(prep))
		return;
	free(prep);
	ended.request->outcome = outcome;
	ended.done(ended.request, ended.stage);
}

static void
on_woken(struct request *request, void *prep)
{
	resume(prep, request->outcome);
}

static void
on_reply(struct request *child, void *context)
{
	struct import_prep *prep = context;
	enum request_outcome outcome = child->outcome;

	request_free(child);
	inflight_end(prep->params->inflight, prep->inflight_key);
	resume(prep, outcome);
}

static void
send_call(struct import_prep *prep, unsigned proc, const struct import_target *target)
{
	struct request *child = request_child(prep->request, proc);
	union proc_args *args = &child->call.args;

	args->handle = prep->request->call.args.handle;
	child->bypass_cache = true;
	child->import = proc == NFS3_READDIRPLUS ? IMPORT_ONLY : IMPORT_ALLOWED;
	if (proc == NFS3_ACCESS) {
		args->access.access = target->attributes.type == NF3DIR ? DIR_ACCESS : FILE_ACCESS;
	} else if (proc == NFS3_READDIRPLUS) {
		args->readdirplus.cookie = target->cookie;
		if (target->cookie != 0)
			memcpy(args->readdirplus.cookieverf, target->verifier,
			       sizeof(target->verifier));
		args->readdirplus.dircount = args->readdirplus.maxcount = LISTING_PAGE_SIZE;
	}
	request_submit(child, prep->stage, on_reply, prep);
}

/* Sends the next call, or waits for an equal one. Returns false if none is needed. */
static bool
advance(struct import_prep *prep)
{
	struct import_target target;
	int64_t now = meta_now();
	unsigned proc;

	metacache_describe(prep->params->meta_export, &prep->request->call, now, &target);
	proc = choose_proc(prep, &target, now);
	if (proc == NFS3_NULL)
		return false;
	if (proc == NFS3_READDIRPLUS && !prep->paged)
		prep->deadline = now + MAX_PAGING_TIME;
	prep->checked |= proc != NFS3_READDIRPLUS;
	prep->paged |= proc == NFS3_READDIRPLUS;
	prep->cookie = proc == NFS3_READDIRPLUS ? target.cookie : 0;
	prep->inflight_key = inflight_key(prep, proc);
	if (!waitq_wait_or_begin(prep->waitq, prep->inflight_key, prep->request, on_woken, prep))
		send_call(prep, proc, &target);
	return true;
}

bool
import_prep_start(struct stage *stage, const struct meta_stage_params *params, struct waitq *waitq,
		  struct request *request, request_callback *done)
{
	const struct proc *proc = request->call.proc;
	struct import_prep *prep;

	if (proc->id != NFS3_LOOKUP && proc->id != NFS3_READLINK && !proc_is_readdir(proc))
		return false;
	prep = NEW(struct import_prep);
	*prep = (struct import_prep){
		.stage = stage, .params = params, .waitq = waitq, .request = request, .done = done
	};
	if (advance(prep))
		return true;
	free(prep);
	return false;
}
