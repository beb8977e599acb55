/*
 * This stage makes sure that every successful reply to a client's READ has attributes.
 *
 * Linux sizes its buffers for all READ replies of a mount by the first one (`read_hdrsize` in
 * fs/nfs/nfs3proc.c). If that has no attributes, each later one that has them, as a cache hit does,
 * fails with EIO. We cannot tell which READ is the first, so any reply that lacks them waits for a
 * GETATTR, and becomes that call's error if it fails.
 *
 * Those attributes need not describe the data, so the stage lies above the caches. It runs on its
 * worker's thread.
 */
#ifndef PROXY_ROUTER_READ_ATTRS_STAGE_H
#define PROXY_ROUTER_READ_ATTRS_STAGE_H

#include "proxy/core/request.h"

struct stage *read_attrs_stage_new(struct stage *next);

#endif
