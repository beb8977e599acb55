/*
 * A stage beside the pipeline, in which READs wait until the NAS has said again what version their
 * file has and whether the caller may read it. The question is an ACCESS that is sent after the
 * READ came here, and one user's waiting READs of a file share it. The answer is then in the
 * metadata cache. A READ comes back with the status NFS3_OK, or with NFS3ERR_JUKEBOX if that is to
 * be its reply. Its worker's thread.
 */
#ifndef PROXY_BLOCKS_ACCESS_BATCH_H
#define PROXY_BLOCKS_ACCESS_BATCH_H

#include <event2/event.h>

#include "proxy/core/request.h"

/* Its calls go to `below`, and must have completed before it is destroyed. */
struct stage *access_batch_stage_new(struct event_base *base, struct stage *below);

#endif
