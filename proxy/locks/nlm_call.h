/* A holding's one call in flight: to the NAS's lock manager, or to this host's. Main thread. */
#ifndef PROXY_LOCKS_NLM_CALL_H
#define PROXY_LOCKS_NLM_CALL_H

#include "proxy/locks/lock_table.h"

struct nlm_call;

/*
 * The status is NLM4_FAILED for an RPC error, and is valid only if there was a reply. `holder` is
 * who stands in a TEST's way. The holding is poked afterwards.
 */
typedef void nlm_call_done_fn(struct lock_owner *owner, const struct nlm_call *call,
			      enum request_outcome outcome, nlmstat4 status,
			      const nlm4_holder *holder);

struct nlm_call {
	/* Set by the caller. */
	unsigned proc;
	struct lock_range range;
	bool reclaim;
	enum lock_mode
		tested_mode; /* of a stranger's TEST: the holding's own lock that it is to see */
	nlm_call_done_fn *done;

	struct lock_owner *owner;
	struct call rpc;
	struct rpc_task task;
	char caller_name[CREDENTIAL_MAX_MACHINE + 1], owner_handle[sizeof("4294967295@nfsplus")];
};

/* The holding's line must be ready. No LOCK blocks there. */
void nlm_call_nas(struct lock_owner *owner, const struct nlm_call *init,
		  const struct credential *caller);

/* Returns false if lockd cannot be reached at all. */
bool nlm_call_lockd(struct lock_owner *owner, const struct nlm_call *init);

#endif
