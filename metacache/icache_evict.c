#include "metacache/icache_evict.h"

#include <sys/param.h>

/* These bound, in seconds, the idle time after which a protected inode may be evicted. */
#define MIN_IDLE 300
#define MAX_IDLE (6 * 3600)

/* These bound the work that icache_evict() adds to one reply. */
#define SHARDS_PER_CALL 8
#define BUCKETS_PER_SHARD 16

/* A sweep unlocks the shard after this many buckets, to let the workers in. */
#define BUCKETS_PER_LOCK 1024

/*
 * Returns the estimate, which decays by a second every 8 s. icache_touch() only ever raises it, by
 * a sixteenth of the difference, because short gaps are mostly a stat followed by an open.
 */
static uint32_t
reuse_gap(const struct metacache *cache, uint32_t now)
{
	uint32_t gap = cache->reuse_gap, at = cache->reuse_gap_at;
	uint32_t decay = now > at ? (now - at) / 8 : 0;

	return gap > decay ? gap - decay : 0;
}

void
icache_touch(struct locked_inode *locked, int64_t now)
{
	struct metacache *cache = locked->export->cache;
	struct meta_inode *inode = locked->inode;
	uint32_t second = (uint32_t)(now / META_SECOND), gap, estimate;

	if (inode == NULL || inode->used_at >= second)
		return;
	gap = MIN(second - inode->used_at, MAX_IDLE);
	inode->used_at = second;
	estimate = reuse_gap(cache, second);
	if (gap > estimate) {
		cache->reuse_gap = estimate + (gap - estimate + 15) / 16;
		cache->reuse_gap_at = second;
	}
	if (inode->probationary && mem_account_can_protect(locked->account) &&
	    mem_account_promote(locked->account, inode_bytes(inode)))
		inode->probationary = false;
}

/*
 * Frees the inodes that were dropped or last used before `idle_before`, and optionally all
 * probationary ones. Returns true if it evicted one only for being probationary.
 */
static bool
evict_from_bucket(struct metacache *cache, struct icache_shard *shard, size_t bucket,
		  uint32_t idle_before, bool evict_probationary)
{
	struct hashtable_item *item, *next;
	bool evicted_in_use = false;

	for (item = shard->inodes.buckets[bucket]; item != NULL; item = next) {
		struct meta_inode *inode = (struct meta_inode *)item;
		bool unwanted = inode_was_dropped(inode) || inode->used_at < idle_before;

		next = item->next;
		evicted_in_use |= !unwanted && evict_probationary && inode->probationary;
		if (unwanted || (evict_probationary && inode->probationary))
			icache_remove(cache, shard, inode);
	}
	return evicted_in_use;
}

void
icache_evict(struct metacache *cache, int64_t now)
{
	for (int round = 0; round < SHARDS_PER_CALL && mem_account_is_nearly_full(&cache->account);
	     round++) {
		struct icache_shard *shard = &cache->shards[cache->evict_shard++ % ICACHE_SHARDS];
		uint32_t second = (uint32_t)(now / META_SECOND);
		uint32_t idle = MIN(MAX(reuse_gap(cache, second) * 5 / 2, MIN_IDLE), MAX_IDLE);

		pthread_mutex_lock(&shard->lock);
		for (size_t i = 0; i < MIN(shard->inodes.bucket_count, BUCKETS_PER_SHARD); i++)
			if (evict_from_bucket(cache, shard,
					      shard->evict_bucket++ % shard->inodes.bucket_count,
					      second > idle ? second - idle : 0, true))
				cache->full_at = now;
		pthread_mutex_unlock(&shard->lock);
	}
}

/* Frees all dropped inodes, and with `shrinking` any others until the cache fits its limit. */
static void
sweep(struct metacache *cache, bool shrinking)
{
	for (struct icache_shard *shard = cache->shards; shard < cache->shards + ICACHE_SHARDS;
	     shard++) {
		bool more = true;

		for (size_t bucket = 0; more;) {
			size_t end = bucket + BUCKETS_PER_LOCK;

			pthread_mutex_lock(&shard->lock);
			for (; bucket < MIN(end, shard->inodes.bucket_count); bucket++)
				evict_from_bucket(
					cache, shard, bucket,
					shrinking && mem_account_is_over_limit(&cache->account)
						? UINT32_MAX
						: 0,
					false);
			more = bucket < shard->inodes.bucket_count;
			pthread_mutex_unlock(&shard->lock);
		}
	}
}

void
metacache_sweep(struct metacache *cache)
{
	sweep(cache, false);
}

void
metacache_shrink(struct metacache *cache)
{
	if (mem_account_is_over_limit(&cache->account))
		sweep(cache, true);
}
