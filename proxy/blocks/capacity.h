/*
 * Estimates whether a dataset can be cached whole, beside what is pinned. It only reads the index's
 * limits, so any thread may call it.
 */
#ifndef PROXY_BLOCKS_CAPACITY_H
#define PROXY_BLOCKS_CAPACITY_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/index.h"

/*
 * Returns whether `wanted` fits beside `pinned`, and otherwise sets `error`. Both arrays are
 * indexed by quota account. `disk_setting` is the conf key that limits `disk_capacity`.
 */
bool capacity_check(const struct block_index *index, uint64_t disk_capacity,
		    const char *disk_setting, const struct cache_usage *wanted,
		    const struct cache_usage *pinned, struct capacity_error *error);

#endif
