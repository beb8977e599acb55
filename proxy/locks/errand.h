/* A holding's one call in flight: to the NAS's lock manager, or to this host's. Main thread. */
#ifndef PROXY_LOCKS_ERRAND_H
#define PROXY_LOCKS_ERRAND_H

#include "proxy/locks/desk.h"

struct errand;

/*
 * The status is NLM4_FAILED for an RPC error, and is valid only if there was a reply. `holder` is
 * who stands in a TEST's way. The holding is poked afterwards.
 */
typedef void errand_done(struct holding *holding, const struct errand *errand,
			 enum request_outcome outcome, nlmstat4 status, const nlm4_holder *holder);

struct errand {
	/* Set by the caller. */
	unsigned proc;
	struct range range;
	bool reclaim;
	enum lock_mode checks; /* of a stranger's TEST: the holding's own lock that it is to see */
	errand_done *done;

	struct holding *holding;
	struct call call;
	struct rpc_task exchange;
	char name[CREDENTIAL_MAX_MACHINE + 1], owner[sizeof("4294967295@nfsplus")];
};

/* The holding's line must be ready. No LOCK blocks there. */
void errand_to_nas(struct holding *holding, const struct errand *model,
		   const struct credential *caller);

/* Returns false if lockd cannot be reached at all. */
bool errand_to_lockd(struct holding *holding, const struct errand *model);

#endif
