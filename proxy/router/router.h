/*
 * The router is the lowest stage. It sends each request on a link (see link_select.h), and holds
 * the request while no link can take it.
 *
 * It retries a call that was never sent, a call that changes nothing, and a call that got JUKEBOX.
 * It also hedges calls that change nothing (see hedge.h). Each transmission is an *attempt*.
 *
 * A mutation must have `mutation.copies` set. If it may have reached the NAS, and its connection
 * breaks or its link goes silent, the router gives that copy a fence and completes the request as
 * OUTCOME_UNKNOWN. A request with `route.only_node` completes as OUTCOME_NOT_SENT if that node is
 * gone while others are serving.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_ROUTER_ROUTER_H
#define PROXY_ROUTER_ROUTER_H

#include "proxy/core/request.h"
#include "proxy/router/link_select.h"

/* The routers of one worker share `pool`. Destroying any of them stops it, but does not free it. */
struct stage *router_new(struct export *export, struct routing_view *view, struct conn_pool *pool);

/* Returns the router's selector, which the slice and recheck stages of the same worker consult. */
struct link_selector *router_link_selector(struct stage *router);

#endif
