/*
 * Records a reply in the history, and removes from the reply any attributes that are older than the
 * history's. That is allowed because NFSv3 makes all attributes optional, except GETATTR's.
 *
 * It runs on the thread of the request's worker.
 */
#ifndef PROXY_ROUTER_HISTORY_UPDATE_H
#define PROXY_ROUTER_HISTORY_UPDATE_H

#include "proxy/core/request.h"
#include "proxy/router/coherence.h"
#include "proxy/router/witness.h"

/* The caller sets the fields up to `now`, and zeroes the rest. */
struct history_update {
	struct coherence *coherence;
	struct request *request;
	const struct history_snapshot *known;
	uint64_t node; /* key of the node that replied */
	int64_t now;

	/* These describe the first object whose attributes were removed as stale. */
	uint64_t witness; /* 0 if there was none */
	struct handle stale_handle;
	nfstime3 ctime;
	bool same_clocks; /* see struct coherence_suspect */
};

/* Handles a call that changed nothing. The caller has already checked the subject's attributes. */
void history_update_from_reply(struct history_update *update);

/* Handles a mutation that succeeded, or whose outcome is unknown. */
void history_update_from_mutation(struct history_update *update);

#endif
