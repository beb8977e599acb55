/*
 * A stage beside the pipeline, for an ACCESS whose cached answer allows reading but refuses
 * something else. The NAS is asked again. If all links go down before it has answered, the cached
 * answer is given, so that what is cached can still be opened. Its worker's thread.
 */
#ifndef PROXY_META_ACCESS_STAGE_H
#define PROXY_META_ACCESS_STAGE_H

#include "proxy/core/request.h"
#include "proxy/link/link.h"

/*
 * A request comes with the cached answer as its reply. The stage's own calls go to `cache`, and
 * must have completed before it is destroyed.
 */
struct stage *access_stage_new(const struct linkset *links, struct stage *cache);

#endif
