/* Passes over the whole index. They hold no lock for long, but take long: on no event loop. */
#ifndef PROXY_BLOCKS_SWEEP_H
#define PROXY_BLOCKS_SWEEP_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/labels.h"

/* A file whose place is not known goes with any tree of its export. Returns the bytes spared. */
uint64_t sweep_tree(struct index *index, uint32_t export, struct path_digest top, uint64_t spared);

void sweep_census(struct index *index, struct census *census);
void sweep_marks(struct index *index, uint64_t datasets);
/* Spares the files that have been measured less than `age` milliseconds ago. */
void sweep_old_marks(struct index *index, uint64_t datasets, int64_t age, moment now);

void sweep_quotas(struct index *index, const struct amount *missing);

/* Gives each file the label that its place now calls for, and evicts what that does not allow. */
void sweep_labels(struct index *index, struct labels *labels);

/* Forgets the records in a segment, or with NULL in all of the shelf. */
void sweep_records(struct index *index, const struct shelf *shelf, const struct segment *segment);

#endif
