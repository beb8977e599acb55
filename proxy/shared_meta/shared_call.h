/*
 * Answers one call from the shared tier, or else sends it to the NAS and stores the reply.
 *
 * A host that finds no usable record takes a claim, which says that it is fetching a new one. If
 * another host has the claim, it waits for that host's record. So hosts that start together, or
 * whose `ttl` runs out together, cost the NAS one call. Any failure of the tier sends the call to
 * the NAS at once. Only the stage's worker may call these functions.
 */
#ifndef PROXY_SHARED_META_SHARED_CALL_H
#define PROXY_SHARED_META_SHARED_CALL_H

#include "proxy/shared_meta/shared_stage.h"

/* metacache_can_import() must be true of the call. */
void shared_call_start(struct shared_stage *stage, struct request *request);

/* Completes the calls that wait for another host, with OUTCOME_STOPPED. */
void shared_call_stop_all(struct shared_stage *stage);

#endif
