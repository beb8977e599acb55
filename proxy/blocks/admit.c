#include "proxy/blocks/admit.h"

#include "proxy/base/memory.h"
#include "proxy/blocks/evict.h"
#include "proxy/blocks/records.h"
#include "proxy/disks/disks.h"

/* A reply's own header is not worth a copy of the data. */
#define HEADER_ALLOWANCE 256

#define WATCH_INTERVAL (8 << 20)
#define PROGRAM_MEMORY (24 << 20)

bool
admit_uses_disk(const struct block_parts *parts, const struct label *label)
{
	return parts->index->accounts[label->account].tier != TIER_MEMORY &&
	       disks_writable(parts->disks);
}

static bool
has_memory(const struct block_parts *parts, const struct label *label, uint32_t size)
{
	const struct index *index = parts->index;

	return index->accounts[label->account].tier != TIER_DISK &&
	       index->bytes + index->resident + size + INDEX_FILE_COST + INDEX_COPY_COST +
			       HEADER_ALLOWANCE <=
		       evict_resident_limit(index);
}

bool
admit_has_vacancy(const struct block_parts *parts, const struct label *label, uint32_t size)
{
	const struct account *account = &parts->index->accounts[label->account];

	if (account->quota != CONFIG_UNLIMITED && account->held + size > account->quota)
		return false;
	return has_memory(parts, label, size) ||
	       (account->tier != TIER_MEMORY && disks_have_vacancy(parts->disks, size));
}

/* Returns a hold of a buffer that has little but the data, if there is room for that. */
static struct buffer *
take_residence(struct index *index, struct claim claim, struct harvest *harvest, moment now)
{
	bool snug = harvest->buffer->size <= harvest->size + harvest->size / 32 + HEADER_ALLOWANCE;

	if (index->accounts[claim.account].tier == TIER_DISK ||
	    !evict_take_memory(index, claim,
			       snug ? harvest_cost(harvest) : harvest->size + INDEX_COPY_COST, now))
		return NULL;
	harvest->resident = true;
	if (snug)
		return buffer_hold(harvest->buffer);
	harvest->buffer = must(buffer_copy(harvest->data, harvest->size));
	harvest->data = harvest->buffer->data;
	return harvest->buffer;
}

/* One thread's allocator does not use what another has freed, so the sum can outgrow the limits. */
static void
watch_memory(struct block_parts *parts, uint32_t size)
{
	if ((parts->harvested += size) % WATCH_INTERVAL < size)
		memory_trim_above(parts->memory_limits + PROGRAM_MEMORY);
}

bool
admit_harvest(struct block_parts *parts, struct lot *lot, struct harvest harvest, enum urge urge)
{
	struct index *index = parts->index;
	struct claim claim = { urge, lot->label.account, lot->label.group }, for_memory = claim;
	struct range range = lot->range;
	bool is_new = lot->location.shelf == NULL, filled;
	moment now = moment_now();
	struct buffer *residence;
	struct disk *disk = NULL;

	range.size = harvest.size;
	watch_memory(parts, harvest.size);
	if (is_new && !evict_take_quota(index, claim, range.size, now)) {
		lot_fill(index, lot, &harvest, now);
		return false;
	}
	if (is_new && index->accounts[claim.account].tier != TIER_MEMORY)
		disk = disks_choose(parts->disks, claim, range.size);
	if (disk != NULL && urge == URGE_FORCE)
		for_memory.urge = URGE_SPARE;
	residence = take_residence(index, for_memory, &harvest, now);
	harvest.writing = disk != NULL &&
			  (harvest.resident || urge != URGE_LIVE || !disks_congested(parts->disks));
	filled = lot_fill(index, lot, &harvest, now);
	buffer_release(residence);
	if (filled && harvest.writing)
		disks_order(disk, range, claim, !harvest.resident);
	if (is_new)
		evict_return_quota(index, claim, range.size);
	evict_for_index(index, now);
	return filled && (harvest.resident || harvest.writing);
}

void
admit_to_disk(struct block_parts *parts, struct range range, const struct label *label,
	      enum urge urge)
{
	struct claim claim = { urge, label->account, label->group };
	struct disk *disk = parts->index->accounts[label->account].tier != TIER_MEMORY
				    ? disks_choose(parts->disks, claim, range.size)
				    : NULL;

	if (disk != NULL && records_await(parts->index, range))
		disks_order(disk, range, claim, false);
}
