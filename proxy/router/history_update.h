/*
 * Enters what a reply shows into the history, and takes out of it the attributes that are older
 * than those already there. NFSv3 makes all attributes optional but GETATTR's. Its worker's thread.
 */
#ifndef PROXY_ROUTER_HISTORY_UPDATE_H
#define PROXY_ROUTER_HISTORY_UPDATE_H

#include "proxy/core/request.h"
#include "proxy/router/coherence.h"
#include "proxy/router/witness.h"

struct history_update {
	struct coherence *coherence;
	struct request *request;
	const struct history_snapshot *known;
	uint64_t node; /* that replied */
	int64_t now;

	/* Set for an object whose attributes were taken out as older than its witness's. */
	uint64_t witness; /* else 0 */
	struct handle stale_handle;
	nfstime3 ctime;
	bool same_clocks; /* see struct coherence_suspect */
};

/* For a call that has changed nothing. The caller has decided about its subject's attributes. */
void history_update_from_reply(struct history_update *update);

/* For a mutation that has succeeded, or whose outcome is unknown. */
void history_update_from_mutation(struct history_update *update);

#endif
