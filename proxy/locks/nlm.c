#include "proxy/locks/nlm.h"

#include <string.h>
#include <xxhash.h>

#include "proxy/base/log.h"
#include "proxy/locks/asker.h"
#include "proxy/locks/clerk.h"
#include "proxy/locks/lockd.h"

static void
answer_status(struct peer *peer, uint32_t xid, struct rpc_status status)
{
	_Alignas(uint32_t) char head[RPC_REPLY_HEADER_MAX];

	peer_send(peer, head, rpc_reply_format(head, xid, status));
}

/* Anybody may call back, as anybody may call lockd. */
static struct rpc_status
check(const struct rpc_header *header, const struct peer *peer)
{
	if (header->status.result != RPC_RESULT_SUCCESS)
		return header->status;
	if (header->program != NLM_PROGRAM)
		return (struct rpc_status){ .result = RPC_RESULT_PROG_UNAVAIL };
	if (header->version != NLM_V4)
		return (struct rpc_status){ RPC_RESULT_PROG_MISMATCH, NLM_V4, NLM_V4, 0 };
	if (header->procedure > NLM4_GRANT && header->procedure != NLM4_GRANT_MSG)
		return (struct rpc_status){ .result = RPC_RESULT_PROC_UNAVAIL };
	if (!peer->trusted && header->procedure >= NLM4_TEST && header->procedure <= NLM4_UNLOCK)
		return (struct rpc_status){ .result = RPC_RESULT_AUTH_ERROR,
					    .auth_stat = RPC_AUTH_TOOWEAK };
	return (struct rpc_status){ .result = RPC_RESULT_SUCCESS };
}

/* Sets what depends on the procedure, and returns the lock. */
static const nlm4_lock *
read_arguments(const struct call *call, struct petition *petition, bool *exclusive)
{
	const union proc_args *args = &call->args;

	switch (call->proc->id) {
	case PROC_NLM_LOCK:
		petition->blocking = args->nlm_lock.block != 0;
		petition->state = args->nlm_lock.state;
		*exclusive = args->nlm_lock.exclusive != 0;
		return &args->nlm_lock.lock;
	case PROC_NLM_CANCEL:
		*exclusive = args->nlm_cancel.exclusive != 0;
		return &args->nlm_cancel.lock;
	case PROC_NLM_UNLOCK:
		*exclusive = true;
		return &args->nlm_unlock.lock;
	default:
		*exclusive = args->nlm_test.exclusive != 0;
		return &args->nlm_test.lock;
	}
}

/* A lock on an export that has left the conf file can still be let go of. */
static bool
identify(const struct desk *desk, const nlm_fh4 *fh, bool lets_go, struct locked_file *file)
{
	const struct service *service = desk->service;
	nfs_fh3 handle = { { fh->data.data_len, fh->data.data_val } };

	handle_set(&file->handle, &handle);
	for (size_t i = 0; i < service->config->export_count; i++) {
		const struct export *export = &service->exports[i];

		if (!export->config->retired && handle_unwrap(export_tag(export), &handle)) {
			handle_set(&file->nas_handle, &handle);
			file->export = export->id;
			return true;
		}
	}
	if (!lets_go)
		log_ratelimited(
			"a lock fails with ESTALE, as its file is in none of our exports; if "
			"another server on this host has it, mount that with nolock");
	return lets_go && desk_knows(desk, file);
}

static void
submit(struct desk *desk, struct peer *peer, uint32_t xid, const struct call *call)
{
	struct petition petition = {
		.proc = call->proc->id,
		.caller = call->caller,
		.asker = asker_new(peer, xid, call->proc, &call->args.nlm_test.cookie),
		.arrived_at = clock_now(),
	};
	bool exclusive;
	const nlm4_lock *lock = read_arguments(call, &petition, &exclusive);
	struct owner owner = { lock->svid, XXH32(lock->oh, strlen(lock->oh), 0),
			       peer->remote.any.sa_family == AF_INET6 };
	struct locked_file file = { 0 };

	/* We cannot know whether lockd would take it. Its waiter asks again within 30 s. */
	if (petition.proc == PROC_NLM_GRANTED)
		asker_answer(petition.asker, NLM4_DENIED, NULL);
	else if (!range_set(&petition.range, lock->l_offset, lock->l_len,
			    exclusive ? MODE_EXCLUSIVE : MODE_SHARED))
		asker_answer(petition.asker, NLM4_FBIG, NULL);
	else if (!identify(desk, &lock->fh, petition_lets_go(&petition), &file))
		asker_answer(petition.asker, NLM4_STALE_FH, NULL);
	else
		clerk_submit(desk, desk_file(desk, &file), &owner, &petition);
}

bool
nlm_serve(void *context, struct peer *peer, struct buffer *record)
{
	struct desk *desk = context;
	struct rpc_header header;
	struct rpc_status status;
	struct call call;

	if (!rpc_call_parse(record, &header, &call.caller))
		return false;
	status = check(&header, peer);
	if (status.result == RPC_RESULT_SUCCESS && header.procedure == NLM4_GRANT_MSG)
		lockd_relay(desk->lockd, record, peer->remote, peer->local);
	if (status.result != RPC_RESULT_SUCCESS || header.procedure == NLM4_NULL ||
	    header.procedure == NLM4_GRANT_MSG) {
		answer_status(peer, header.xid, status);
		return true;
	}
	if (call_decode(&call, &procs[PROC_NLM_NULL + header.procedure], record, header.size))
		submit(desk, peer, header.xid, &call);
	else
		answer_status(peer, header.xid,
			      (struct rpc_status){ .result = RPC_RESULT_GARBAGE_ARGS });
	call_clear(&call);
	return true;
}
