/*
 * Enters what a reply shows into the history, and takes out of it the attributes that are older
 * than those already there. NFSv3 makes all attributes optional but GETATTR's. Its worker's thread.
 */
#ifndef PROXY_ROUTER_RECORDER_H
#define PROXY_ROUTER_RECORDER_H

#include "proxy/base/request.h"
#include "proxy/router/coherence.h"
#include "proxy/router/witness.h"

struct recording {
	struct coherence *coherence;
	struct request *request;
	const struct knowledge *known;
	uint64_t node; /* that replied */
	int64_t now;

	/* Set for an object whose attributes were taken out as older than its witness's. */
	uint64_t witness; /* else 0 */
	struct handle doubted;
	nfstime3 ctime;
	bool same_clocks; /* see struct suspicion */
};

/* For a call that has changed nothing. The caller has decided about its subject's attributes. */
void record_reply(struct recording *recording);

/* For a mutation that has succeeded, or whose outcome is unknown. */
void record_mutation(struct recording *recording);

#endif
