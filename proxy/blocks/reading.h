/*
 * A client's READ. It is answered from the cache, waits for data that is on its way, or goes to the
 * NAS as it is, which is also the way out of every fault. Its worker's thread.
 */
#ifndef PROXY_BLOCKS_READING_H
#define PROXY_BLOCKS_READING_H

#include "proxy/blocks/stage.h"

void reading_start(struct block_stage *stage, struct request *request);

#endif
