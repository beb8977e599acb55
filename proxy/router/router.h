/*
 * The last stage: sends each request on a link, and again on another when that is safe. With no
 * link to take it, a request waits.
 *
 * A mutation that may have reached the NAS comes back as OUTCOME_UNKNOWN, once its connection has
 * been reset. A request for one node (only_node) comes back as OUTCOME_NOT_SENT if that node is
 * gone while others serve.
 */
#ifndef PROXY_ROUTER_ROUTER_H
#define PROXY_ROUTER_ROUTER_H

#include "proxy/base/request.h"
#include "proxy/router/choice.h"

/* Takes over the pool. */
struct stage *router_new(struct export *export, struct view *view, struct pool *pool);

struct chooser *router_chooser(struct stage *router);

#endif
