#include "proxy/blocks/fit.h"

#include <sys/param.h>

#include "proxy/blocks/evict.h"
#include "proxy/disks/disks.h"

/* A disk keeps a segment free, and frees one only if a sixteenth of it can go. */
#define USABLE_SHARE 0.9

/* A reply's header stays with its data. */
#define COPY_COST (INDEX_COPY_COST + 128)

struct demand {
	uint64_t disk, memory, index;
};

static void
add(struct demand *demand, struct amount amount, bool on_disk)
{
	uint64_t blocks = amount.bytes / BLOCK_SIZE, extents = amount.files + blocks;

	demand->index += amount.files * INDEX_FILE_COST + blocks * INDEX_BLOCK_COST +
			 MIN(amount.files, amount.bytes / LARGE_FILE_SIZE) * LARGE_FILE_COST;
	if (on_disk)
		demand->disk += amount.bytes + amount.bytes / SEGMENT_CHUNK * SEGMENT_SUM_SIZE +
				extents * (SEGMENT_ENTRY_SIZE + SEGMENT_SUM_SIZE);
	else
		demand->memory += amount.bytes + extents * COPY_COST;
}

static bool
fits(struct misfit *misfit, struct misfit trial)
{
	*misfit = trial;
	return trial.needed == 0 || trial.needed + trial.pinned <= trial.limit;
}

bool
fit_judge(const struct index *index, uint64_t disk_capacity, const char *disk_setting,
	  const struct amount *wanted, const struct amount *pinned, struct misfit *misfit)
{
	uint64_t memory = evict_resident_limit(index);
	struct demand new = { 0 }, old = { 0 };

	for (size_t i = 0; i < BLOCKS_MAX_ACCOUNTS; i++) {
		const struct account *account = &index->accounts[i];
		bool on_disk = account->tier == TIER_DISK ||
			       (account->tier == TIER_ANY && disk_capacity > 0);

		if (account->quota != CONFIG_UNLIMITED &&
		    !fits(misfit, (struct misfit){ wanted[i].bytes, account->quota, pinned[i].bytes,
						   "quota", account->rule }))
			return false;
		add(&new, wanted[i], on_disk);
		add(&old, pinned[i], on_disk);
	}
	return fits(misfit,
		    (struct misfit){ new.disk, (uint64_t)((double)disk_capacity * USABLE_SHARE),
				     old.disk, disk_setting, NULL }) &&
	       fits(misfit, (struct misfit){ new.memory + new.index, memory, old.memory + old.index,
					     "block_memory", NULL }) &&
	       fits(misfit, (struct misfit){ new.index, evict_index_limit(index), old.index,
					     "block_memory", NULL });
}
