#include "metacache/evict.h"

#include <sys/param.h>

/*
 * A resident may go once it has been idle for 2.5 times the gap at which things are used again,
 * which for a dataset is an epoch. These bounds are in seconds.
 */
#define MIN_IDLE 300
#define MAX_IDLE (6 * 3600)

#define SHARDS_A_TURN 8
#define BUCKETS_A_SHARD 16
#define BUCKETS_A_SWEEP 1024

/* The longer gaps count: the short ones are a stat followed by an open. They fade by the clock. */
static uint32_t
reuse_gap(const struct metacache *cache, uint32_t now)
{
	uint32_t gap = cache->reuse_gap, at = cache->reuse_gap_at;
	uint32_t faded = now > at ? (now - at) / 8 : 0;

	return gap > faded ? gap - faded : 0;
}

void
evict_note_use(struct spot *spot, int64_t now)
{
	struct metacache *cache = spot->volume->cache;
	struct node *node = spot->node;
	uint32_t second = (uint32_t)(now / META_SECOND), gap, known;

	if (node == NULL || node->used_at >= second)
		return;
	gap = MIN(second - node->used_at, MAX_IDLE);
	node->used_at = second;
	known = reuse_gap(cache, second);
	if (gap > known) {
		cache->reuse_gap = known + (gap - known + 15) / 16;
		cache->reuse_gap_at = second;
	}
	if (node->guest && room_has_vacancy(spot->room) &&
	    room_promote(spot->room, node_bytes(node)))
		node->guest = false;
}

/* Removes what was dropped or is idle since before `idle_before`, and with `guests`, those. */
static bool
clear_bucket(struct metacache *cache, struct shard *shard, size_t bucket, uint32_t idle_before,
	     bool guests)
{
	struct table_link *link, *next;
	bool guest_went = false;

	for (link = shard->nodes.buckets[bucket]; link != NULL; link = next) {
		struct node *node = (struct node *)link;
		bool unwanted = node_was_dropped(node) || node->used_at < idle_before;

		next = link->next;
		guest_went |= !unwanted && guests && node->guest;
		if (unwanted || (guests && node->guest))
			store_remove(cache, shard, node);
	}
	return guest_went;
}

void
evict_if_tight(struct metacache *cache, int64_t now)
{
	for (int turn = 0; turn < SHARDS_A_TURN && room_is_tight(&cache->room); turn++) {
		struct shard *shard = &cache->shards[cache->hand++ % STORE_SHARDS];
		uint32_t second = (uint32_t)(now / META_SECOND);
		uint32_t idle = MIN(MAX(reuse_gap(cache, second) * 5 / 2, MIN_IDLE), MAX_IDLE);

		pthread_mutex_lock(&shard->lock);
		for (size_t i = 0; i < MIN(shard->nodes.size, BUCKETS_A_SHARD); i++)
			if (clear_bucket(cache, shard, shard->hand++ % shard->nodes.size,
					 second > idle ? second - idle : 0, true))
				cache->crowded_at = now;
		pthread_mutex_unlock(&shard->lock);
	}
}

/* With `shrinking`, everything goes until the rest fits. */
static void
sweep(struct metacache *cache, bool shrinking)
{
	for (struct shard *shard = cache->shards; shard < cache->shards + STORE_SHARDS; shard++) {
		bool more = true;

		for (size_t bucket = 0; more;) {
			size_t end = bucket + BUCKETS_A_SWEEP;

			pthread_mutex_lock(&shard->lock);
			for (; bucket < MIN(end, shard->nodes.size); bucket++)
				clear_bucket(cache, shard, bucket,
					     shrinking && room_is_overfull(&cache->room)
						     ? UINT32_MAX
						     : 0,
					     false);
			more = bucket < shard->nodes.size;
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
	if (room_is_overfull(&cache->room))
		sweep(cache, true);
}
