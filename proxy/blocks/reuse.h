/*
 * This is the eviction policy. It estimates whether each group of files is being read again and how
 * soon, and from that decides which data may replace which. Any thread may call these functions.
 * They take no lock, because a race costs at most one sample.
 *
 * A training job reads every file once an epoch, in a new order each time. LRU evicts each file
 * shortly before its turn, so a cache of half the dataset gets about 15% hits. Keeping any fixed
 * half gets 50%, and writes nothing. So cached data stays, and a client's new data may replace
 * only:
 * - data whose group has had no read for an hour, or that has itself been idle for a day;
 * - if the new data's group is reusing, data that has been idle for 2.5 epochs of its own group;
 * - if the new data's group is reusing, data of a group that is not, and that has had no read for
 *   2.5 epochs of the new data's group;
 * - if the new data's group is reusing, data of a group that has more than its share of the tier.
 *
 * Only the last rule evicts data of a reusing group within 2.5 epochs of its last use. So a scan
 * that is read once flushes no dataset, a new dataset takes over within about four epochs of the
 * old one, and a second job gets about a third of a full cache.
 *
 * Each group keeps a fixed number of samples of its reads, whether those were cached or not. A
 * sample's gap is the time between two reads of the same bytes. The group is reusing if enough
 * samples have a gap, and their weighted mean estimates the epoch.
 */
#ifndef PROXY_BLOCKS_REUSE_H
#define PROXY_BLOCKS_REUSE_H

#include <stdatomic.h>

#include "proxy/blocks/block_types.h"

/* label.c hashes directories into this many groups. */
#define REUSE_GROUPS 1024
#define REUSE_SAMPLES 128
#define REUSE_TIERS (TIER_DISK + 1)

struct reuse_sample {
	_Atomic uint32_t tag; /* identifies the sampled bytes; 0 if the sample is unused */
	_Atomic msec32_t at;
	_Atomic uint32_t gap; /* in milliseconds; 0 until the bytes are read again */
};

/* A group that is all zeros has never been read. */
struct reuse_group {
	_Atomic msec32_t read_at;
	_Atomic msec32_t resumed_at; /* when reads began again after the last pause */
	_Atomic uint32_t gap;        /* mean gap in milliseconds; for a dataset, about an epoch */
	atomic_bool reusing;
	_Atomic uint64_t cached[REUSE_TIERS];
	struct reuse_sample samples[REUSE_SAMPLES];
};

/* A candidate is cached data that might be evicted. `idle` is in milliseconds. */
struct reuse_candidate {
	const struct reuse_group *group;
	uint32_t idle;
	bool warmed;
};

/* Records a read in the group's samples. `item` is a hash of the file and the offset. */
void reuse_note_read(struct reuse_group *group, uint64_t item, msec32_t now);

/* Returns whether `old` has been idle for long enough that data of `new_group` may replace it. */
bool reuse_is_idle(const struct reuse_group *new_group, struct reuse_candidate old, msec32_t now);

/*
 * Returns whether `old` must give up room to a reusing `new_group`: it has over a quarter of the
 * `total` bytes in `tier`, and over twice as much as `new_group`.
 */
bool reuse_exceeds_share(const struct reuse_group *new_group, const struct reuse_group *old,
			 enum config_tier tier, uint64_t total);

#endif
