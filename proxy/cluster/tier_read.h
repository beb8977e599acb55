/*
 * Serves one READ from the shared tier, or stores the range of one warm-up there. Only the READ's
 * worker may call these functions.
 *
 * The READ is split into parts, one for each chunk that it touches, and proceeds in rounds:
 * 1. Look up the parts in the store, or in a replica if the block is in demand (tier_replica.h).
 * 2. Claim the missing parts. A claim is a short placeholder that is added under the chunk's
 *    own key, so that only one host fetches the chunk.
 * 3. Fetch the claimed parts from the NAS, and store them.
 * 4. Poll for the parts that other hosts have claimed.
 *
 * A version of a file is stored only once it has settled, which means that no later change can get
 * the same timestamps.
 */
#ifndef PROXY_CLUSTER_TIER_READ_H
#define PROXY_CLUSTER_TIER_READ_H

#include "metacache/metacache.h"
#include "proxy/cluster/tier_stage.h"

/*
 * Takes over a READ of at least one byte within the file. The caller must have checked that the
 * READ's credential may read the version in `view`. For a warm-up, `request` is the parent in
 * `load`. Otherwise `load` is NULL.
 */
void tier_read_start(struct tier_stage *stage, struct request *request, struct cache_load *load,
		     const struct file_view *view);

/* Ends all READs of `stage` with OUTCOME_STOPPED. They must have nothing in flight. */
void tier_read_stop_all(struct tier_stage *stage);

#endif
