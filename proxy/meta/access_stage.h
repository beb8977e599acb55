/*
 * A side stage of the metadata stage. It takes an ACCESS whose cached reply allows reading but
 * denies something else, and asks the NAS again. If all links go down before the NAS replies, the
 * client gets the cached reply, so that it can still open cached files. Only the stage's worker may
 * call it.
 */
#ifndef PROXY_META_ACCESS_STAGE_H
#define PROXY_META_ACCESS_STAGE_H

#include "proxy/core/request.h"
#include "proxy/link/link.h"

/*
 * Each request that is submitted must already hold the cached reply. The stage sends its own calls
 * to `cache`, and they must have completed before it is destroyed.
 */
struct stage *access_stage_new(const struct linkset *links, struct stage *cache);

#endif
