#include "proxy/blocks/capacity.h"

#include <sys/param.h>

#include "proxy/blocks/block_evict.h"

/*
 * Only this share of the disks can be filled. Each keeps one segment free, and collects a segment
 * only if that frees a sixteenth of it.
 */
#define USABLE_SHARE 0.9

/* A copy in memory also keeps the header of the reply that it arrived in. */
#define COPY_COST (INDEX_COPY_COST + 128)

/* Some files need these bytes on the disks, for their data in memory, and for the index. */
struct capacity_demand {
	uint64_t disk, memory, index;
};

static void
add_demand(struct capacity_demand *demand, struct cache_usage usage, bool on_disk)
{
	uint64_t blocks = usage.bytes / BLOCK_SIZE, extents = usage.files + blocks;

	demand->index += usage.files * INDEX_FILE_COST + blocks * INDEX_BLOCK_COST +
			 MIN(usage.files, usage.bytes / LARGE_FILE_SIZE) * LARGE_FILE_COST;
	if (on_disk)
		demand->disk += usage.bytes + usage.bytes / SEGMENT_CHUNK * SEGMENT_SUM_SIZE +
				extents * (SEGMENT_ENTRY_SIZE + SEGMENT_SUM_SIZE);
	else
		demand->memory += usage.bytes + extents * COPY_COST;
}

static bool
fits(struct capacity_error *error, struct capacity_error candidate)
{
	*error = candidate;
	return candidate.needed == 0 || candidate.needed + candidate.pinned <= candidate.limit;
}

bool
capacity_check(const struct block_index *index, uint64_t disk_capacity, const char *disk_setting,
	       const struct cache_usage *wanted, const struct cache_usage *pinned,
	       struct capacity_error *error)
{
	uint64_t memory = block_evict_resident_limit(index);
	struct capacity_demand new = { 0 }, old = { 0 };

	for (size_t i = 0; i < BLOCKS_MAX_ACCOUNTS; i++) {
		const struct quota_account *account = &index->accounts[i];
		bool on_disk = account->tier == TIER_DISK ||
			       (account->tier == TIER_ANY && disk_capacity > 0);

		if (account->quota != CONFIG_UNLIMITED &&
		    !fits(error,
			  (struct capacity_error){ wanted[i].bytes, account->quota, pinned[i].bytes,
						   "quota", account->rule }))
			return false;
		add_demand(&new, wanted[i], on_disk);
		add_demand(&old, pinned[i], on_disk);
	}
	return fits(error,
		    (struct capacity_error){ new.disk,
					     (uint64_t)((double)disk_capacity * USABLE_SHARE),
					     old.disk, disk_setting, NULL }) &&
	       fits(error,
		    (struct capacity_error){ new.memory + new.index, memory, old.memory + old.index,
					     "block_memory", NULL }) &&
	       fits(error, (struct capacity_error){ new.index, block_evict_index_limit(index),
						    old.index, "block_memory", NULL });
}
