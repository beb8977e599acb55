/*
 * These operations visit the whole index. They hold a shard's lock for one bucket at a time if a
 * worker wants it, but take long in all, so no event loop may call them. blocks.h describes most of
 * them under similar names.
 */
#ifndef PROXY_BLOCKS_SWEEP_H
#define PROXY_BLOCKS_SWEEP_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/label.h"

/*
 * A file whose path is unknown is dropped with any tree of its export, unless it is pinned. Returns
 * the bytes that were kept because they belong to the `spared` datasets.
 */
uint64_t sweep_drop_tree(struct block_index *index, uint32_t export, struct path_digest top,
			 uint64_t spared);

void sweep_count_datasets(struct block_index *index, struct dataset_usage *usage);
void sweep_unmark(struct block_index *index, uint64_t datasets);
/* Leaves alone the files whose measured_at is less than `age` milliseconds before `now`. */
void sweep_unmark_outdated(struct block_index *index, uint64_t datasets, int64_t age, msec32_t now);

void sweep_make_quota_room(struct block_index *index, const struct cache_usage *missing);

/* Gives each file the label that the current rules call for, and evicts what those do not allow. */
void sweep_apply_rules(struct block_index *index, struct label_table *labels);

/* Drops the records in `segment` from the index, or all of the disk's if that is NULL. */
void sweep_drop_records(struct block_index *index, const struct disk_flags *flags,
			const struct segment *segment);

#endif
