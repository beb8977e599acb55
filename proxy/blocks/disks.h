/* The cache disks together. No call here waits on one. Any thread, but where it says otherwise. */
#ifndef PROXY_BLOCKS_DISKS_H
#define PROXY_BLOCKS_DISKS_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/label.h"

struct disks;
struct disk;

/* Main thread. Starts their threads, and gives those a moment to lock the folders. */
struct disks *disks_open(const struct config *config, struct block_index *index,
			 struct label_table *labels);

/* Takes disk_size and min_free anew. */
void disks_update(struct disks *disks, const struct config *config);

/* The path of one that another process has, or NULL. */
const char *disks_locked_elsewhere(const struct disks *disks);

/* Main thread. Returns false if a thread is stuck, and nothing that it uses may then be freed. */
bool disks_stop(struct disks *disks);

/* After the index, which points into them. */
void disks_free(struct disks *disks);

/* Main thread. Takes out those whose writes have stalled. */
void disks_tick(struct disks *disks, int64_t now);

/* Whether some disk takes writes, or is about to. */
bool disks_writable(const struct disks *disks);

/* Whether one has room for so much without evicting anything. */
bool disks_have_free_space(const struct disks *disks, uint32_t size);

/* Whether so much waits for the disks that no more guests or loads should. */
bool disks_congested(const struct disks *disks);

/* One that may find room for the data, or NULL. disks_queue_write() follows once its extent waits.
 */
struct disk *disks_choose(struct disks *disks, struct space_request space, uint32_t size);
void disks_queue_write(struct disk *disk, struct cache_range range, struct space_request space,
		       bool transient);

/* What the disks that work could hold, and the setting that limits that. */
uint64_t disks_capacity(const struct disks *disks, const char **setting);
uint64_t disks_used(const struct disks *disks);
struct disk_stats disks_stats(struct disks *disks, size_t index);

/* See blocks.h. */
bool disks_loaded(const struct disks *disks);
uint64_t disks_barrier(struct disks *disks);
bool disks_barrier_passed(const struct disks *disks, uint64_t barrier);
uint64_t disks_spill_count(const struct disks *disks);

#endif
