/* Passes over the whole index. They hold no lock for long, but take long: on no event loop. */
#ifndef PROXY_BLOCKS_SWEEP_H
#define PROXY_BLOCKS_SWEEP_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/label.h"

/* A file whose place is not known goes with any tree of its export. Returns the bytes spared. */
uint64_t sweep_drop_tree(struct block_index *index, uint32_t export, struct path_digest top,
			 uint64_t spared);

void sweep_count_datasets(struct block_index *index, struct dataset_usage *usage);
void sweep_unmark(struct block_index *index, uint64_t datasets);
/* Spares the files that have been measured less than `age` milliseconds ago. */
void sweep_unmark_outdated(struct block_index *index, uint64_t datasets, int64_t age, msec32_t now);

void sweep_make_quota_room(struct block_index *index, const struct cache_usage *missing);

/* Gives each file the label that its place now calls for, and evicts what that does not allow. */
void sweep_apply_rules(struct block_index *index, struct label_table *labels);

/* Forgets the records in a segment, or with NULL in all of the shelf. */
void sweep_drop_records(struct block_index *index, const struct disk_flags *flags,
			const struct segment *segment);

#endif
