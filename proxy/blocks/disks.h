/*
 * This is the disk tier, as the rest of the block cache sees it: one cache disk for each entry of
 * `dirs`. Any thread may call these functions unless their comment names one. None of them does
 * I/O, and only disks_open() and disks_stop() wait for a disk's thread.
 */
#ifndef PROXY_BLOCKS_DISKS_H
#define PROXY_BLOCKS_DISKS_H

#include "proxy/blocks/blocks.h"
#include "proxy/blocks/label.h"

struct disks;
struct disk;

/* Starts the disks' threads, and waits briefly for their directory locks. Main thread only. */
struct disks *disks_open(const struct config *config, struct block_index *index,
			 struct label_table *labels);

/* Applies new values of disk_size and min_free. */
void disks_update(struct disks *disks, const struct config *config);

/* Returns the path of a disk that another process has locked, or NULL. */
const char *disks_locked_elsewhere(const struct disks *disks);

/*
 * Lets the disks' threads finish their writes, and joins them. Call it on the main thread. Returns
 * false if a thread is stuck, and then nothing that the thread uses may be freed.
 */
bool disks_stop(struct disks *disks);

/* Call this after index_free(), because the index points to the disks' segments. */
void disks_free(struct disks *disks);

/*
 * Marks a disk as stalled if its thread has hung, and as offline if it has long been unreadable.
 * Call it on the main thread.
 */
void disks_tick(struct disks *disks, int64_t now);

/* Frees the memory of the pool for reads once it has been idle. The disks' threads call this. */
void disks_trim_read_pool(struct disks *disks, int64_t now);

/* Returns whether some disk is up or still loading, and so accepts writes. */
bool disks_writable(const struct disks *disks);

/* Returns whether some disk has room for `size` bytes under EVICT_NOTHING. */
bool disks_have_free_space(const struct disks *disks, uint32_t size);

/* Returns whether the write queues are too long for more transient data or preloads. */
bool disks_congested(const struct disks *disks);

/* Returns the disk that is most likely to find room for the data, or NULL. */
struct disk *disks_choose(struct disks *disks, struct space_request space, uint32_t size);

/*
 * Queues a write of an extent whose copy has `writing` set. `transient` is true if that copy is not
 * resident. If the queue is full, the write is cancelled.
 */
void disks_queue_write(struct disk *disk, struct cache_range range, struct space_request space,
		       bool transient);

/* Returns how much the readable disks could hold. *setting is the conf key that limits it. */
uint64_t disks_capacity(const struct disks *disks, const char **setting);
uint64_t disks_used(const struct disks *disks);
struct disk_stats disks_stats(struct disks *disks, size_t index);

/* These implement the functions of the same names in blocks.h. */
bool disks_loaded(const struct disks *disks);
uint64_t disks_barrier(struct disks *disks);
bool disks_barrier_passed(const struct disks *disks, uint64_t barrier);
uint64_t disks_failed_writes(const struct disks *disks);

#endif
