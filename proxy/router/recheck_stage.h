/*
 * The stage that passes on no reply that is older than one this host has already seen. It sends the
 * call again to the node that showed the newer state, and has the two nodes compared. With a single
 * node it only passes calls down. Its worker's thread.
 */
#ifndef PROXY_ROUTER_RECHECK_STAGE_H
#define PROXY_ROUTER_RECHECK_STAGE_H

#include "proxy/core/request.h"
#include "proxy/router/coherence.h"
#include "proxy/router/link_select.h"

struct stage *recheck_stage_new(struct coherence *coherence, struct link_selector *selector,
				struct stage *next);

#endif
