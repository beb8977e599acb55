/*
 * Revalidates files for READs that are waiting to use the block cache. This is a stage beside the
 * pipeline: a READ that is submitted to it waits for an ACCESS of its file, and then returns to its
 * owner, which looks it up again. The ACCESS renews the file's attributes and the caller's
 * permission in the metadata cache. Use it on its worker's thread only.
 *
 * The ACCESS is always sent after the READ was submitted, which makes it good for `ttl = 0`.
 * Waiting READs with the same file, credential and purpose share one ACCESS.
 *
 * A client's READ returns with NFS3_OK even if the ACCESS failed, because it can still go to the
 * NAS for its own error. It returns with NFS3ERR_JUKEBOX only if that is to be the client's reply.
 * A preload returns with the status of the ACCESS.
 */
#ifndef PROXY_BLOCKS_ACCESS_BATCH_H
#define PROXY_BLOCKS_ACCESS_BATCH_H

#include <event2/event.h>

#include "proxy/core/request.h"

/* The ACCESS calls go to `below`. They must have completed before this stage is destroyed. */
struct stage *access_batch_stage_new(struct event_base *base, struct stage *below);

#endif
