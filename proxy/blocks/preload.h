/*
 * Handles preloads, which are the cache loads for this host; see cache_load.h. A preload fills the
 * missing parts of its range, and waits in a queue while the links or the disks are busy. Call
 * these functions on the stage's worker thread only.
 */
#ifndef PROXY_BLOCKS_PRELOAD_H
#define PROXY_BLOCKS_PRELOAD_H

#include "proxy/blocks/blocks_stage.h"
#include "proxy/link/link.h"

/* Takes over `load`, and may complete it before returning. */
void preload_start(struct blocks_stage *stage, struct cache_load *load);

/*
 * Resumes queued preloads, prefetches first, as far as there is bandwidth. If the stage is
 * stopping, it completes them all.
 */
void preload_advance(struct blocks_stage *stage);

/*
 * Returns whether the links have bandwidth to spare for a preload. `clients_active` says whether
 * clients have recently read from the NAS. It only reads the links' gauges.
 */
bool preload_has_bandwidth(const struct linkset *links, enum request_purpose purpose,
			   bool clients_active);

#endif
