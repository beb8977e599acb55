/*
 * Sends an NLM call for a lock_owner, to the NAS's lock manager or to this host's lockd. An owner
 * has at most one call in flight, and is not idle until it completes. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_CALL_H
#define PROXY_LOCKS_NLM_CALL_H

#include "proxy/locks/lock_table.h"

struct nlm_call;

/*
 * Receives the result of a call. `status` is meaningful only for OUTCOME_REPLIED, and is
 * NLM4_FAILED after an RPC error. `holder` is the conflicting lock of a denied TEST. The owner is
 * scheduled afterwards.
 */
typedef void nlm_call_done_fn(struct lock_owner *owner, const struct nlm_call *call,
			      enum request_outcome outcome, nlmstat4 status,
			      const nlm4_holder *holder);

struct nlm_call {
	/* The caller sets these fields in `init`. */
	unsigned proc;
	struct lock_range range;
	bool reclaim;
	enum lock_mode tested_mode; /* for a probe TEST: the mode of the owner's own lock */
	nlm_call_done_fn *done;

	struct lock_owner *owner;
	struct call rpc;
	struct rpc_task task;
	char caller_name[CREDENTIAL_MAX_MACHINE + 1], owner_handle[sizeof("4294967295@nfsplus")];
};

/*
 * Sends the call to the owner's nlm_host, whose connection must be ready. A LOCK is always sent as
 * non-blocking.
 */
void nlm_call_nas(struct lock_owner *owner, const struct nlm_call *init,
		  const struct credential *caller);

/*
 * Sends a callback to lockd. Returns false, and does not call `done`, if lockd cannot be reached.
 */
bool nlm_call_lockd(struct lock_owner *owner, const struct nlm_call *init);

#endif
