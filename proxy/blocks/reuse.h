/*
 * Whether each group of files is being read again, how soon, and so what may replace what. It keeps
 * a fixed sample of each group's reads, cached or not. doc/blocks.md gives the reasons. Any thread:
 * a race costs a sample at most.
 */
#ifndef PROXY_BLOCKS_REUSE_H
#define PROXY_BLOCKS_REUSE_H

#include <stdatomic.h>

#include "proxy/blocks/block_types.h"
#include "proxy/config/config.h"

#define REUSE_GROUPS 1024
#define REUSE_SAMPLES 128
#define REUSE_TIERS (TIER_DISK + 1)

struct reuse_sample {
	_Atomic uint32_t tag; /* 0 for none */
	_Atomic msec32_t at;
	_Atomic uint32_t gap; /* 0 until it is read again */
};

/* All zeros is one that has not been read. */
struct reuse_group {
	_Atomic msec32_t read_at;
	_Atomic msec32_t resumed_at; /* after its last long pause */
	_Atomic uint32_t gap;        /* for a dataset, about an epoch */
	atomic_bool reusing;
	_Atomic uint64_t cached[REUSE_TIERS];
	struct reuse_sample samples[REUSE_SAMPLES];
};

/* Cached data, as far as its replacement depends on it. */
struct reuse_candidate {
	const struct reuse_group *group;
	uint32_t idle;
	bool warmed;
};

/* `item` is a hash of the file and the offset. */
void reuse_note_read(struct reuse_group *group, uint64_t item, msec32_t now);

/* Whether it has been idle for so long that the newcomer is the better bet. */
bool reuse_is_idle(const struct reuse_group *new_group, struct reuse_candidate old, msec32_t now);

/* Whether it has more than its share of the `total` that a full tier holds. */
bool reuse_exceeds_share(const struct reuse_group *new_group, const struct reuse_group *old,
			 enum config_tier tier, uint64_t total);

#endif
