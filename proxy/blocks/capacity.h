/* Whether a dataset can be kept whole beside what is pinned. Pure. */
#ifndef PROXY_BLOCKS_CAPACITY_H
#define PROXY_BLOCKS_CAPACITY_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/index.h"

/* Both amounts are by account. */
bool capacity_check(const struct block_index *index, uint64_t disk_capacity,
		    const char *disk_setting, const struct cache_usage *wanted,
		    const struct cache_usage *pinned, struct capacity_error *error);

#endif
