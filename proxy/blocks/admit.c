#include "proxy/blocks/admit.h"

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/disks.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/lib/memory.h"

/* A reply's own header is not worth a copy of the data. */
#define HEADER_ALLOWANCE 256

#define TRIM_CHECK_INTERVAL (8 << 20)
#define PROGRAM_MEMORY (24 << 20)

bool
admit_uses_disk(const struct blocks_shared *shared, const struct file_label *label)
{
	return shared->index->accounts[label->account].tier != TIER_MEMORY &&
	       disks_writable(shared->disks);
}

static bool
has_free_memory(const struct blocks_shared *shared, const struct file_label *label, uint32_t size)
{
	const struct block_index *index = shared->index;

	return index->accounts[label->account].tier != TIER_DISK &&
	       index->bytes + index->resident + size + INDEX_FILE_COST + INDEX_COPY_COST +
			       HEADER_ALLOWANCE <=
		       block_evict_resident_limit(index);
}

bool
admit_has_free_space(const struct blocks_shared *shared, const struct file_label *label,
		     uint32_t size)
{
	const struct quota_account *account = &shared->index->accounts[label->account];

	if (account->quota != CONFIG_UNLIMITED && account->cached + size > account->quota)
		return false;
	return has_free_memory(shared, label, size) ||
	       (account->tier != TIER_MEMORY && disks_have_free_space(shared->disks, size));
}

/* Returns a hold of a buffer that has little but the data, if there is room for that. */
static struct buffer *
make_resident(struct block_index *index, struct space_request space, struct fill_data *fill_data,
	      msec32_t now)
{
	bool tight_fit = fill_data->buffer->size <=
			 fill_data->size + fill_data->size / 32 + HEADER_ALLOWANCE;

	if (index->accounts[space.account].tier == TIER_DISK ||
	    !block_evict_reserve_memory(
		    index, space,
		    tight_fit ? fill_data_cost(fill_data) : fill_data->size + INDEX_COPY_COST, now))
		return NULL;
	fill_data->resident = true;
	if (tight_fit)
		return buffer_hold(fill_data->buffer);
	fill_data->buffer = must(buffer_copy(fill_data->data, fill_data->size));
	fill_data->data = fill_data->buffer->data;
	return fill_data->buffer;
}

/* One thread's allocator does not use what another has freed, so the sum can outgrow the limits. */
static void
trim_allocator(struct blocks_shared *shared, uint32_t size)
{
	if ((shared->admitted_bytes += size) % TRIM_CHECK_INTERVAL < size)
		memory_trim_above(shared->memory_limits + PROGRAM_MEMORY);
}

bool
admit_data(struct blocks_shared *shared, struct fill_reservation *reservation,
	   struct fill_data fill_data, enum evict_mode evict)
{
	struct block_index *index = shared->index;
	struct space_request space = { evict, reservation->label.account,
				       reservation->label.group },
			     for_memory = space;
	struct cache_range range = reservation->range;
	bool is_new = reservation->location.disk == NULL, filled;
	msec32_t now = msec32_now();
	struct buffer *resident_buffer;
	struct disk *disk = NULL;

	range.size = fill_data.size;
	trim_allocator(shared, fill_data.size);
	if (is_new && !block_evict_reserve_quota(index, space, range.size, now)) {
		admit_insert(index, reservation, &fill_data, now);
		return false;
	}
	if (is_new && index->accounts[space.account].tier != TIER_MEMORY)
		disk = disks_choose(shared->disks, space, range.size);
	if (disk != NULL && evict == EVICT_UNPROTECTED)
		for_memory.evict = EVICT_NOTHING;
	resident_buffer = make_resident(index, for_memory, &fill_data, now);
	fill_data.writing = disk != NULL && (fill_data.resident || evict != EVICT_IDLE ||
					     !disks_congested(shared->disks));
	filled = admit_insert(index, reservation, &fill_data, now);
	buffer_release(resident_buffer);
	if (filled && fill_data.writing)
		disks_queue_write(disk, range, space, !fill_data.resident);
	if (is_new)
		block_evict_release_quota(index, space, range.size);
	block_evict_for_index(index, now);
	return filled && (fill_data.resident || fill_data.writing);
}

void
admit_to_disk(struct blocks_shared *shared, struct cache_range range,
	      const struct file_label *label, enum evict_mode evict)
{
	struct space_request space = { evict, label->account, label->group };
	struct disk *disk = shared->index->accounts[label->account].tier != TIER_MEMORY
				    ? disks_choose(shared->disks, space, range.size)
				    : NULL;

	if (disk != NULL && index_disk_begin_write(shared->index, range))
		disks_queue_write(disk, range, space, false);
}
