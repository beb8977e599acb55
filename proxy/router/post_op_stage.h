/*
 * This stage adds the attributes that a NAS has left out of a reply. They are optional (RFC 1813
 * section 2.6), and a Linux server that re-exports an NFS mount sends them only for GETATTR. The
 * caches cannot keep a result without knowing the version that it belongs to.
 *
 * If `object.wants_attributes` is set, the stage sends a GETATTR to the node that replied. That
 * shows the version after the call. A node may notice another host's change just in between, so
 * the attributes are added only if the node also had that version before the call. If nothing shows
 * that, the call is sent once more.
 *
 * The object that a LOOKUP has found always gets its attributes, as Linux would ask for them next.
 *
 * A stage runs on its worker's thread.
 */
#ifndef PROXY_ROUTER_POST_OP_STAGE_H
#define PROXY_ROUTER_POST_OP_STAGE_H

#include "proxy/core/request.h"
#include "proxy/router/link_select.h"

/* `selector` is the router's. */
struct stage *post_op_stage_new(struct link_selector *selector, struct stage *next);

#endif
