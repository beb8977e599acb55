/*
 * Sends an NLM call for a lock_owner, to the NAS's lock manager or to this host's lockd. An owner
 * has at most one call in flight, and is not idle until it completes. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_CALL_H
#define PROXY_LOCKS_NLM_CALL_H

#include "proxy/locks/lock_table.h"

struct nlm_call {
	/* The caller sets these fields in `init`. */
	unsigned proc;
	struct lock_range range;
	bool reclaim;
	enum lock_mode tested_mode; /* for a probe TEST: the mode of the owner's own lock */
	void (*done)(struct lock_owner *owner, const struct nlm_call *call);

	/* This is the result, for `done`. The owner is scheduled afterwards. */
	enum request_outcome outcome;
	nlmstat4 status;           /* NLM4_FAILED without a reply, or after an RPC error */
	const nlm4_holder *holder; /* the conflicting lock of a denied TEST */

	struct lock_owner *owner;
	struct call rpc;
	struct rpc_task task;
	char caller_name[CREDENTIAL_MAX_MACHINE + 1], owner_handle[sizeof("4294967295@nfsplus")];
};

/* nlm_host_connect() must have succeeded. A LOCK is always sent as non-blocking. */
void nlm_call_nas(struct lock_owner *owner, const struct nlm_call *init,
		  const struct credential *caller);

/* Returns false, and does not call `done`, if lockd cannot be reached. */
bool nlm_call_lockd(struct lock_owner *owner, const struct nlm_call *init);

#endif
