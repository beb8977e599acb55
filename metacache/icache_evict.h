/*
 * Eviction from the inode cache. This header is private to metacache/, and any thread may use it.
 *
 * When memory is nearly full, a cursor sweeps the hash buckets. It evicts every probationary inode
 * that it meets (see mem_account.h), and the protected ones that have been idle for 2.5 times the
 * reuse gap. The reuse gap estimates the time between two uses of an inode, which for a training
 * job is an epoch. So a dataset in use stays cached through a scan of other files. Of one that is
 * too large, a fixed part stays, where LRU would give no hits at all.
 */
#ifndef METACACHE_ICACHE_EVICT_H
#define METACACHE_ICACHE_EVICT_H

#include "metacache/icache.h"

/* Records a client's use of the inode, if there is one, and makes it protected if it fits. */
void icache_touch(struct locked_inode *locked, int64_t now);

/* Does a bounded amount of eviction if memory is nearly full. No shard lock may be held. */
void icache_evict(struct metacache *cache, int64_t now);

#endif
