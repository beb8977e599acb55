/*
 * This stage keeps a reply from going up if it is older than one that this host has already seen.
 * That can happen when nodes answer from caches of their own.
 *
 * The stage checks each reply against the history (history.h). If the reply looks stale, it sends
 * the call again to the witness, the node that showed the newer state (witness.h). If the two nodes
 * differ, it has them compared (coherence.h). With a single node it only passes calls down.
 * doc/routing.md has the rules.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_ROUTER_RECHECK_STAGE_H
#define PROXY_ROUTER_RECHECK_STAGE_H

#include "proxy/core/request.h"
#include "proxy/router/coherence.h"
#include "proxy/router/link_select.h"

struct stage *recheck_stage_new(struct coherence *coherence, struct link_selector *selector,
				struct stage *next);

#endif
