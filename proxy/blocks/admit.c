#include "proxy/blocks/admit.h"

#include <sys/param.h>

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/disks.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/blocks/read_plan.h"
#include "proxy/lib/memory.h"

/* The buffer of a reply or of a disk read is at most this much larger than its data. */
#define BUFFER_SLACK (4 * SEGMENT_PAGE + SEGMENT_CHUNK)

/* A buffer with this many bytes of reply header besides its data is cached without a copy. */
#define HEADER_ALLOWANCE 256

/* The process's size is checked each time that this many bytes have been admitted. */
#define TRIM_CHECK_INTERVAL (8 << 20)

/* The process may take this much beyond the configured limits before the allocator is trimmed. */
#define PROGRAM_MEMORY (24 << 20)

/*
 * Returns whether the fill should treat `extent` as missing. A preload wants data that will stay,
 * so it accepts neither a transient copy nor an unreadable disk. Other fills leave a record on an
 * unreadable disk alone until the disk is offline.
 */
static bool
must_refetch(const struct extent *extent, const struct fill_spec *spec)
{
	if (extent->copy == NULL)
		return !extent_is_on_disk(extent) &&
		       (spec->reason == FILL_PRELOAD || extent->segment->disk->offline);
	return spec->reason == FILL_PRELOAD && !extent_is_loading(extent) &&
	       !extent_is_kept(extent);
}

/*
 * Decides what to do about an extent within the wanted range, and describes it in `reservation`.
 * RESERVE_CACHED means that the search goes on after this extent.
 */
static enum reserve_status
check_cached_extent(struct locked_shard *locked, struct extent_cursor cursor,
		    const struct fill_spec *spec, msec32_t now,
		    struct fill_reservation *reservation)
{
	struct extent *extent = cursor.extent;

	reservation->range = cursor_range(cursor);
	if (spec->reason == FILL_READAHEAD && extent->copy == NULL && extent_is_on_disk(extent)) {
		reservation->location = cursor_location(cursor);
		return RESERVE_OK;
	}
	if (spec->reason != FILL_PRELOAD)
		return RESERVE_CACHED;
	extent->used_at = now;
	if (spec->is_warm && extent->written)
		index_set_written(locked, cursor, false, now);
	if (extent->segment != NULL)
		return RESERVE_CACHED;
	if (extent_is_loading(extent)) {
		reservation->fill_id = extent->copy->fill_id;
		return RESERVE_LOADING;
	}
	return spec->needs_disk && !extent->copy->writing ? RESERVE_NOT_ON_DISK : RESERVE_CACHED;
}

/*
 * Returns where the hole that begins at `offset` ends. The hole extends over small cached extents,
 * because one fetch that replaces them is cheaper than a fetch for each gap between them.
 */
static uint64_t
end_of_hole(const struct locked_shard *locked, uint64_t offset, const struct fill_spec *spec)
{
	uint64_t end = range_end(spec->range), run_start = end, last_end = offset;
	struct extent_cursor cursor;

	while (last_end < end && index_seek(locked, last_end, &cursor)) {
		struct cache_range next = cursor_range(cursor);

		if (next.offset >= end)
			break;
		if (next.offset > last_end || run_start == end)
			run_start = next.offset;
		if (must_refetch(cursor.extent, spec))
			run_start = end;
		else if (extent_is_loading(cursor.extent) || range_end(next) > end ||
			 next.size >= MIN(spec->range.size / 4, MIN_FILL_SIZE))
			return run_start;
		last_end = range_end(next);
	}
	return end;
}

/* Finds the first part of spec->range that needs a fill, and describes it in `reservation`. */
static enum reserve_status
find_hole(struct locked_shard *locked, const struct fill_spec *spec, msec32_t now,
	  struct fill_reservation *reservation)
{
	uint64_t offset = spec->range.offset, end = range_end(spec->range);
	struct extent_cursor cursor;

	while (offset < end && index_seek(locked, offset, &cursor) &&
	       cursor_range(cursor).offset <= offset && !must_refetch(cursor.extent, spec)) {
		enum reserve_status status =
			check_cached_extent(locked, cursor, spec, now, reservation);

		if (status != RESERVE_CACHED)
			return status;
		offset = range_end(reservation->range);
	}
	if (offset >= end)
		return RESERVE_CACHED;
	reservation->range = range_in_block(spec->range, offset, end_of_hole(locked, offset, spec));
	return RESERVE_OK;
}

/*
 * Returns whether a client's range lies in so many extents that a READ across two such blocks would
 * exceed PLAN_MAX_PIECES. The fetch then replaces them with one extent.
 */
static bool
is_fragmented(const struct locked_shard *locked, const struct fill_spec *spec)
{
	uint64_t offset = spec->range.offset, end = range_end(spec->range);
	struct extent_cursor cursor;
	unsigned pieces = 0;

	for (; offset < end && index_seek(locked, offset, &cursor) &&
	       cursor_range(cursor).offset < end;
	     pieces++) {
		if (extent_is_loading(cursor.extent))
			return false;
		offset = range_end(cursor_range(cursor));
	}
	return spec->reason == FILL_CLIENT && pieces > PLAN_MAX_PIECES / 2;
}

/*
 * Gives the reserved range a copy without a buffer. A fill from a disk keeps the extent that has
 * its record, and a fill from the NAS replaces whatever overlaps it.
 */
static bool
add_placeholder(struct locked_shard *locked, const struct fill_reservation *reservation,
		msec32_t now)
{
	struct extent_cursor cursor;

	if (reservation->location.disk == NULL)
		index_remove_range(locked, reservation->range);
	if (!index_find_extent(locked, reservation->range, &cursor) &&
	    !index_insert_extent(locked, reservation->range, now, &cursor))
		return false;
	index_add_copy(locked, cursor, (struct mem_copy){ .fill_id = reservation->fill_id }, now);
	if (reservation->is_written)
		index_set_written(locked, cursor, true, now);
	return true;
}

/* See `spares_written` in struct space_request. */
static bool
spares_written(const struct cached_file *file, const struct fill_spec *spec)
{
	return !spec->is_written && !spec->is_warm && file->large != NULL &&
	       file->large->written_bytes > 0;
}

/* Reserves for FILL_PROMOTE, if the record is still live and has no copy in memory. */
static enum reserve_status
reserve_record(struct locked_shard *locked, const struct fill_spec *spec, msec32_t now,
	       struct fill_reservation *reservation)
{
	struct extent_cursor cursor;

	if (!index_find_extent(locked, spec->range, &cursor) || cursor.extent->copy != NULL ||
	    !extent_has_record(cursor.extent, spec->record))
		return RESERVE_CACHED;
	reservation->range = spec->range;
	reservation->location = *spec->record;
	reservation->spares_written = spares_written(locked->file, spec);
	return add_placeholder(locked, reservation, now) ? RESERVE_OK : RESERVE_NO_ROOM;
}

/* Reserves for FILL_WRITTEN. Whatever the result, the range's older data is gone. */
static enum reserve_status
reserve_written(struct locked_shard *locked, const struct fill_spec *spec, msec32_t now,
		struct fill_reservation *reservation)
{
	index_prepare_write(locked, spec->range, &spec->label, meta_now());
	reservation->range = spec->range;
	return block_evict_index_takes_written(locked->index) &&
			       add_placeholder(locked, reservation, now)
		       ? RESERVE_OK
		       : RESERVE_NO_ROOM;
}

/* Returns the version under which the fill's data goes into the index. */
static uint64_t
version_to_store(const struct locked_shard *locked, const struct fill_spec *spec)
{
	return locked->file != NULL && !spec->is_warm &&
			       file_has_version(locked->file, spec->range.version)
		       ? locked->file->version
		       : spec->range.version;
}

static enum reserve_status
reserve_locked(struct locked_shard *locked, const struct fill_spec *spec, msec32_t now,
	       struct fill_reservation *reservation)
{
	enum reserve_status status;
	uint32_t room;

	*reservation = (struct fill_reservation){ .nas_version = spec->range.version,
						  .label = spec->label,
						  .reason = spec->reason,
						  .is_written = spec->is_written ||
								spec->reason == FILL_WRITTEN,
						  .fill_id = spec->fill_id };
	if (spec->reason == FILL_WRITTEN)
		return reserve_written(locked, spec, now, reservation);
	if (spec->reason == FILL_PROMOTE)
		return reserve_record(locked, spec, now, reservation);
	if (spec->sent_at != 0 && spec->sent_at <= locked->shard->invalidated_at)
		return RESERVE_NO_ROOM;
	index_set_version(locked, version_to_store(locked, spec), &spec->label);
	index_set_datasets(locked, locked->file->datasets | spec->datasets);
	if (spec->fill_id != 0 && is_fragmented(locked, spec))
		index_remove_range(locked, spec->range);
	if ((status = find_hole(locked, spec, now, reservation)) != RESERVE_OK)
		return status;
	reservation->range.version = locked->file->version;
	reservation->spares_written = spares_written(locked->file, spec);
	reservation->is_written &= locked->file->datasets == 0;
	reservation->wants_disk = spec->is_warm || locked->file->datasets != 0;
	room = spec->reason != FILL_CLIENT
		       ? reservation->range.size + INDEX_COPY_COST + BUFFER_SLACK
		       : 0;
	if (spec->fill_id == 0 || !mem_budget_charge_background(locked->index->budget, room))
		return RESERVE_NO_ROOM;
	reservation->borrowed = room;
	if (file_is_written(locked->file) && reservation->location.disk == NULL)
		locked->file->large->has_fetched = true;
	if (add_placeholder(locked, reservation, now))
		return RESERVE_OK;
	mem_budget_uncharge_background(locked->index->budget, room);
	return RESERVE_NO_ROOM;
}

enum reserve_status
admit_reserve(struct block_index *index, const struct fill_spec *spec, msec32_t now,
	      struct fill_reservation *reservation)
{
	struct locked_shard locked;
	enum reserve_status status;

	if ((spec->reason == FILL_READAHEAD || spec->reason == FILL_PRELOAD) && spec->fill_id != 0)
		block_evict_transient(index, spec->range.size + INDEX_COPY_COST + BUFFER_SLACK);
	locked = index_lock_file(index, spec->range.file);
	status = reserve_locked(&locked, spec, now, reservation);
	index_unlock_file(&locked);
	return status;
}

bool
admit_is_cached(struct block_index *index, struct cache_range range, const struct file_label *label)
{
	struct fill_spec spec = { .range = range, .label = *label, .reason = FILL_CLIENT };
	struct fill_reservation unused;

	return admit_reserve(index, &spec, msec32_now(), &unused) == RESERVE_CACHED;
}

/*
 * Moves a transient copy's charge on `buffers` from the reservation to the copy, and borrows more
 * if the reservation has too little. Returns false if `buffers` has no room.
 *
 * A checkpoint's own WRITEs leave no room for background data. So written data is charged in any
 * case, as its WRITE is about to release a larger charge. disks_congested() bounds the total.
 */
static bool
charge_transient(struct block_index *index, struct fill_reservation *reservation, uint32_t cost)
{
	if (reservation->reason == FILL_WRITTEN)
		index->budget->used += cost;
	else if (cost > reservation->borrowed &&
		 !mem_budget_charge_background(index->budget, cost - reservation->borrowed))
		return false;
	reservation->borrowed -= MIN(cost, reservation->borrowed);
	return true;
}

static bool
attach_data(struct block_index *index, struct fill_reservation *reservation, struct extent *extent,
	    const struct fill_data *fill_data)
{
	struct mem_copy *copy = extent->copy;

	if (!fill_data->resident &&
	    ((!fill_data->writing && !fill_data->unread && !copy->has_waiters) ||
	     !charge_transient(index, reservation, fill_data_cost(fill_data))))
		return false;
	extent->size = fill_data->size;
	copy->buffer = buffer_hold(fill_data->buffer);
	copy->data = fill_data->data;
	copy->cost = fill_data_cost(fill_data);
	copy->resident = fill_data->resident;
	copy->writing = fill_data->writing;
	copy->unread = fill_data->unread;
	copy->skips_disk = fill_data->in_tier;
	copy->from_nas = reservation->location.disk == NULL;
	return true;
}

bool
admit_insert(struct block_index *index, struct fill_reservation *reservation,
	     const struct fill_data *fill_data, msec32_t now)
{
	struct locked_shard locked = index_lock_file(index, reservation->range.file);
	struct extent_cursor cursor;
	bool filled = false;

	/* The placeholder may have been removed or replaced. */
	if (index_find_extent(&locked, reservation->range, &cursor) &&
	    extent_is_loading(cursor.extent) &&
	    cursor.extent->copy->fill_id == reservation->fill_id) {
		index_begin_update(&locked, cursor.extent);
		filled = fill_data != NULL &&
			 attach_data(index, reservation, cursor.extent, fill_data);
		if (filled)
			cursor.extent->used_at = now;
		else
			index_drop_copy(&locked, cursor.extent);
		index_end_update(&locked, cursor, now);
	}
	index_unlock_file(&locked);
	if (!filled && fill_data != NULL && fill_data->resident)
		index->resident -= fill_data_cost(fill_data);
	mem_budget_uncharge_background(index->budget, reservation->borrowed);
	reservation->borrowed = 0;
	return filled;
}

void
admit_cancel(struct block_index *index, struct fill_reservation *reservation)
{
	admit_insert(index, reservation, NULL, 0);
}

bool
admit_uses_disk(const struct blocks_shared *shared, const struct file_label *label)
{
	return shared->index->accounts[label->account].tier != TIER_MEMORY &&
	       disks_writable(shared->disks);
}

bool
admit_has_free_space(const struct blocks_shared *shared, const struct file_label *label,
		     uint32_t size)
{
	const struct block_index *index = shared->index;
	const struct quota_account *account = &index->accounts[label->account];
	uint64_t cost = size + INDEX_FILE_COST + INDEX_COPY_COST + HEADER_ALLOWANCE;

	if (!quota_has_room(account, size) &&
	    !block_evict_quota_has_written(shared->index, label->account))
		return false;
	if (account->tier != TIER_DISK &&
	    index->bytes + index->resident + cost <=
		    block_evict_resident_limit(index) + index->written)
		return true;
	return account->tier != TIER_MEMORY && disks_have_free_space(shared->disks, size);
}

/*
 * Reserves block_memory for the data. Returns a hold on the buffer to cache, or NULL if there is no
 * room. Data that fills only part of its buffer is copied, so that the rest is not wasted. So is
 * data in a buffer from the disks' pool, which must get that back.
 */
static struct buffer *
make_resident(struct block_index *index, struct space_request space, struct fill_data *fill_data,
	      msec32_t now)
{
	bool tight_fit = !fill_data->buffer->pooled &&
			 fill_data->buffer->size <=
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

/*
 * Returns free memory to the system if the process has outgrown its limits. That can happen because
 * one thread's malloc arena does not reuse what another's has freed.
 */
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
	struct space_request space = { evict, reservation->label.account, reservation->label.group,
				       reservation->spares_written },
			     for_memory = space;
	struct cache_range range = reservation->range;
	bool is_new = reservation->location.disk == NULL, filled;
	bool is_preload = evict != EVICT_IDLE && reservation->reason != FILL_WRITTEN;
	msec32_t now = msec32_now();
	struct buffer *resident_buffer;
	struct disk *disk = NULL;

	range.size = fill_data.size;
	fill_data.in_tier &=
		!reservation->wants_disk && index->accounts[space.account].tier != TIER_DISK;
	trim_allocator(shared, fill_data.size);
	if (is_new && !block_evict_reserve_quota(index, space, range.size, now)) {
		admit_insert(index, reservation, &fill_data, now);
		return false;
	}
	if (is_new && !fill_data.in_tier && index->accounts[space.account].tier != TIER_MEMORY)
		disk = disks_choose(shared->disks, space, range.size);
	if (disk != NULL && evict == EVICT_UNPROTECTED)
		for_memory.evict = EVICT_NOTHING;
	resident_buffer = make_resident(index, for_memory, &fill_data, now);
	/* Read-ahead may wait in `buffers` for its reader, but a prefetch may not. */
	fill_data.unread &= fill_data.resident || evict != EVICT_NOTHING;
	fill_data.writing = disk != NULL &&
			    (fill_data.resident || is_preload || !disks_congested(shared->disks));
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
	struct space_request space = { evict, label->account, label->group, false };
	struct disk *disk = disks_choose(shared->disks, space, range.size);

	if (disk != NULL && index_disk_begin_write(shared->index, range))
		disks_queue_write(disk, range, space, false);
}
