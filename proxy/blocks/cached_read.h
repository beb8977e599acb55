/*
 * A client's READ. It is answered from the cache, waits for data that is on its way, or goes to the
 * NAS as it is, which is also the way out of every fault. Its worker's thread.
 *
 * serve() starts over after every wait. It asks the metadata cache for the file's version and the
 * caller's right to read, and plan.h where the bytes lie. A hit is put together by gather.h. A miss
 * stakes out its lots (lot.h) and is sent down, and admit.h decides what stays of its reply.
 */
#ifndef PROXY_BLOCKS_CACHED_READ_H
#define PROXY_BLOCKS_CACHED_READ_H

#include "proxy/blocks/blocks_stage.h"

void cached_read_start(struct blocks_stage *stage, struct request *request);

#endif
