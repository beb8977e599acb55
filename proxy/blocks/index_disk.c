#include "proxy/blocks/index_disk.h"

#include "proxy/blocks/block_evict.h"

static bool
find_pending_write(const struct locked_shard *locked, struct cache_range range,
		   struct extent_cursor *cursor)
{
	return index_find_extent(locked, range, cursor) && cursor->extent->copy != NULL &&
	       cursor->extent->copy->writing;
}

static bool
find_record(const struct locked_shard *locked, const struct segment_entry *entry,
	    const struct segment *segment, struct extent_cursor *cursor)
{
	return index_find_extent(locked, entry->range, cursor) &&
	       cursor->extent->segment == segment && cursor->extent->position == entry->position;
}

static void
copy_label_to_entry(const struct locked_shard *locked, struct segment_entry *entry)
{
	entry->export = file_account(locked)->export;
	entry->digest = locked->file->label.digest;
	entry->datasets = locked->file->datasets;
}

bool
index_disk_begin_write(struct block_index *index, struct cache_range range)
{
	struct locked_shard locked = index_lock_file(index, range.file);
	struct extent_cursor cursor;
	bool begun = index_find_extent(&locked, range, &cursor) && cursor.extent->segment == NULL &&
		     cursor.extent->copy->resident && !cursor.extent->copy->writing;

	if (begun) {
		index_begin_update(&locked, cursor.extent);
		cursor.extent->copy->writing = true;
		index_end_update(&locked, cursor, cursor.extent->copy->since);
	}
	index_unlock_file(&locked);
	return begun;
}

struct buffer *
index_disk_get_data(struct block_index *index, struct segment_entry *entry, const char **data,
		    struct record_source *source)
{
	struct locked_shard locked = index_lock_file(index, entry->range.file);
	struct buffer *buffer = NULL;
	struct extent_cursor cursor;

	if (find_pending_write(&locked, entry->range, &cursor)) {
		buffer = buffer_hold(cursor.extent->copy->buffer);
		*data = cursor.extent->copy->data;
		*source = (struct record_source){ NULL, cursor.extent->copy->fill_id };
		copy_label_to_entry(&locked, entry);
	}
	index_unlock_file(&locked);
	return buffer;
}

/*
 * Clears `writing`, and drops a transient copy that only the disk needed. The caller has called
 * index_begin_update().
 */
static void
clear_pending_write(struct locked_shard *locked, struct extent *extent)
{
	struct mem_copy *copy = extent->copy;

	copy->writing = false;
	if (!copy->resident && !copy->unread && !copy->has_waiters)
		index_drop_copy(locked, extent);
}

void
index_disk_cancel_write(struct block_index *index, struct cache_range range, msec32_t now)
{
	struct locked_shard locked = index_lock_file(index, range.file);
	struct extent_cursor cursor;

	if (find_pending_write(&locked, range, &cursor)) {
		index_begin_update(&locked, cursor.extent);
		clear_pending_write(&locked, cursor.extent);
		index_end_update(&locked, cursor, now);
	}
	index_unlock_file(&locked);
}

/*
 * Points an extent at a record, and marks the segment dirty if the entry is already out of date.
 * The extent must not be in the totals, as after index_begin_update().
 */
static void
set_record(struct locked_shard *locked, struct extent *extent, const struct segment_entry *entry,
	   struct segment *segment)
{
	index_drop_record(extent);
	extent->segment = segment;
	extent->position = entry->position;
	if (extent->written)
		segment->disk->has_written = segment->has_written = true;
	segment->live += segment_record_size(extent->size) + SEGMENT_ENTRY_SIZE;
	if (entry->datasets != locked->file->datasets ||
	    !path_digest_equal(entry->digest, locked->file->label.digest))
		segment_mark_dirty(segment);
}

void
index_disk_end_write(struct block_index *index, const struct segment_entry *entry,
		     struct segment *segment, struct record_source source, msec32_t now)
{
	struct locked_shard locked = index_lock_file(index, entry->range.file);
	struct extent_cursor cursor;
	bool wanted = source.segment != NULL
			      ? index_find_extent(&locked, entry->range, &cursor) &&
					cursor.extent->segment == source.segment
			      : find_pending_write(&locked, entry->range, &cursor) &&
					cursor.extent->copy->fill_id == source.fill_id;

	if (wanted) {
		index_begin_update(&locked, cursor.extent);
		set_record(&locked, cursor.extent, entry, segment);
		if (source.segment == NULL)
			clear_pending_write(&locked, cursor.extent);
		index_end_update(&locked, cursor, now);
	} else {
		segment_mark_dirty(segment);
	}
	index_unlock_file(&locked);
}

static bool
make_extent(struct locked_shard *locked, struct cache_range range, msec32_t now,
	    struct extent_cursor *cursor)
{
	if (file_account(locked)->tier == TIER_MEMORY ||
	    !quota_has_room(file_account(locked), range.size))
		return false;
	if (index_seek(locked, range.offset, cursor) &&
	    cursor_range(*cursor).offset < range_end(range))
		return false;
	return index_insert_extent(locked, range, now, cursor);
}

void
index_disk_load_record(struct block_index *index, const struct segment_entry *entry,
		       struct segment *segment, const struct file_label *label, msec32_t now)
{
	struct locked_shard locked = index_lock_file(index, entry->range.file);
	struct extent_cursor cursor;

	if (locked.file == NULL)
		index_set_version(&locked, entry->range.version, label);
	if (!index_may_have_changed(&locked) && locked.file->version == entry->range.version &&
	    make_extent(&locked, entry->range, now, &cursor)) {
		index_set_datasets(&locked, locked.file->datasets | entry->datasets);
		set_record(&locked, cursor.extent, entry, segment);
		index_end_update(&locked, cursor, now);
	} else {
		segment_mark_dirty(segment);
	}
	index_unlock_file(&locked);
}

bool
index_disk_refresh_entry(struct block_index *index, struct segment_entry *entry,
			 const struct segment *segment)
{
	struct locked_shard locked = index_lock_file(index, entry->range.file);
	struct extent_cursor cursor;
	bool live = find_record(&locked, entry, segment, &cursor);

	if (live)
		copy_label_to_entry(&locked, entry);
	index_unlock_file(&locked);
	return live;
}

static bool
find_record_without_copy(const struct locked_shard *locked, const struct segment_entry *entry,
			 const struct segment *segment, struct extent_cursor *cursor)
{
	return find_record(locked, entry, segment, cursor) && cursor->extent->copy == NULL &&
	       file_account(locked)->tier != TIER_DISK;
}

bool
index_disk_wants_copy(struct block_index *index, const struct segment_entry *entry,
		      const struct segment *segment)
{
	struct locked_shard locked = index_lock_file(index, entry->range.file);
	struct extent_cursor cursor;
	bool wanted = find_record_without_copy(&locked, entry, segment, &cursor);

	index_unlock_file(&locked);
	return wanted;
}

void
index_disk_add_copy(struct block_index *index, const struct segment_entry *entry,
		    const struct segment *segment, struct buffer *data, msec32_t now)
{
	struct locked_shard locked = index_lock_file(index, entry->range.file);
	uint32_t cost = entry->range.size + INDEX_COPY_COST;
	struct extent_cursor cursor;

	if (find_record_without_copy(&locked, entry, segment, &cursor)) {
		struct mem_copy copy = { .buffer = buffer_hold(data),
					 .data = data->data,
					 .cost = cost,
					 .resident = true };

		index_add_copy(&locked, cursor, copy, now);
	} else {
		index->resident -= cost;
	}
	index_unlock_file(&locked);
}

enum record_gc_status
index_disk_record_status(struct block_index *index, const struct segment_entry *entry,
			 const struct segment *segment, struct space_request space, bool lenient,
			 msec32_t now, uint32_t *idle)
{
	struct locked_shard locked = index_lock_file(index, entry->range.file);
	enum record_gc_status status = RECORD_DEAD;
	struct extent_cursor cursor;

	if (find_record(&locked, entry, segment, &cursor)) {
		*idle = msec32_since(cursor.extent->used_at, now);
		status = block_evict_allowed(&locked, cursor.extent, space, TIER_DISK, lenient, now)
				 ? RECORD_EVICTABLE
				 : RECORD_KEEP;
	}
	index_unlock_file(&locked);
	return status;
}

bool
index_disk_drop_record(struct block_index *index, const struct disk_location *location)
{
	struct locked_shard locked = index_lock_file(index, location->range.file);
	struct extent_cursor cursor;
	bool known = index_find_extent(&locked, location->range, &cursor) &&
		     extent_has_record(cursor.extent, location);

	if (known) {
		index_begin_update(&locked, cursor.extent);
		index_drop_record(cursor.extent);
		index_end_update(&locked, cursor, 0);
	}
	index_unlock_file(&locked);
	return known;
}
