/*
 * Spreads the reads of a block that many hosts want at once, such as one of a checkpoint, over
 * several nodes. Only the thread of the store's client may call these functions.
 *
 * Before a host reads from a block, it adds the size to the block's demand, a counter that lasts a
 * second or two. The first REPLICA_DEMAND bytes are served by the node that owns the block, which
 * is replica 0. Each further REPLICA_DEMAND bytes are served by one more replica, a short-lived
 * copy under another key and so on another node. The replicas form a tree. The first host that
 * misses in one claims it, and fills it from its parent. So no node serves a block more than about
 * 24 times, however many hosts read it.
 *
 * The counter starts at a random generation, which is part of the replicas' keys. Deleting the
 * counter therefore makes all replicas of the block unreachable.
 */
#ifndef PROXY_CLUSTER_TIER_REPLICA_H
#define PROXY_CLUSTER_TIER_REPLICA_H

#include "proxy/cluster/tier_chunk.h"

#define REPLICA_DEMAND (UINT64_C(16) << 20)

struct tier_replica {
	uint32_t generation;
	unsigned number; /* 0 for the owner */
};

/* Writes the key of the demand for the block of `chunk`. */
void tier_replica_demand_key(const struct tier_chunk *chunk, char key[STORE_KEY_SIZE]);

/* Adds `size` to the demand, like store_send(). Pass the reply to tier_replica_choose(). */
bool tier_replica_add_demand(struct store_client *client, const struct tier_chunk *chunk,
			     uint32_t size, store_callback *done, void *context);
struct tier_replica tier_replica_choose(const struct store_reply *demand, unsigned max_replicas);

/*
 * Does STORE_GET of `chunk` through `replica`. The reply is the owner's if the replica cannot help,
 * and is CLAIM_VALUE while another host is filling the replica. `chunk` must outlive the call.
 */
bool tier_replica_get(struct store_client *client, const struct tier_chunk *chunk,
		      struct tier_replica replica, store_callback *done, void *context);

#endif
