/*
 * The last stage: sends each request on a link, and again on another when that is safe. With no
 * link to take it, a request waits.
 *
 * A mutation must have `copies`. If it may have reached the NAS and its connection breaks or its
 * link goes silent, it comes back as OUTCOME_UNKNOWN, and that copy has a fence. A request for one
 * node (only_node) comes back as OUTCOME_NOT_SENT if that node is gone while others serve.
 */
#ifndef PROXY_ROUTER_ROUTER_H
#define PROXY_ROUTER_ROUTER_H

#include "proxy/core/request.h"
#include "proxy/fence/abandoned.h"
#include "proxy/router/link_select.h"

/* Takes over the pool. */
struct stage *router_new(struct export *export, struct routing_view *view, struct conn_pool *pool);

struct link_selector *router_link_selector(struct stage *router);

#endif
