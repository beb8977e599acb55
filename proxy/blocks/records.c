#include "proxy/blocks/records.h"

#include "proxy/blocks/evict.h"

static bool
find_waiting(const struct stop *stop, struct range range, struct cursor *cursor)
{
	return stop_find(stop, range, cursor) && cursor->extent->copy != NULL &&
	       cursor->extent->copy->writing;
}

static bool
find_record(const struct stop *stop, const struct index_entry *entry, const struct segment *segment,
	    struct cursor *cursor)
{
	return stop_find(stop, entry->range, cursor) && cursor->extent->segment == segment &&
	       cursor->extent->position == entry->position;
}

static void
describe(const struct stop *stop, struct index_entry *entry)
{
	entry->export = stop->index->accounts[stop->file->label.account].export;
	entry->lineage = stop->file->label.lineage;
	entry->datasets = stop->file->datasets;
}

bool
records_await(struct index *index, struct range range)
{
	struct stop stop = index_enter(index, range.file);
	struct cursor cursor;
	bool awaits = stop_find(&stop, range, &cursor) && cursor.extent->segment == NULL &&
		      cursor.extent->copy->resident && !cursor.extent->copy->writing;

	if (awaits)
		cursor.extent->copy->writing = true;
	index_leave(&stop);
	return awaits;
}

struct buffer *
records_borrow(struct index *index, struct index_entry *entry, const char **data,
	       struct provenance *from)
{
	struct stop stop = index_enter(index, entry->range.file);
	struct buffer *buffer = NULL;
	struct cursor cursor;

	if (find_waiting(&stop, entry->range, &cursor)) {
		buffer = buffer_hold(cursor.extent->copy->buffer);
		*data = cursor.extent->copy->data;
		*from = (struct provenance){ NULL, cursor.extent->copy->ticket };
		describe(&stop, entry);
	}
	index_leave(&stop);
	return buffer;
}

/* For an open extent. A guest that was there for the disk alone goes. */
static void
end_wait(struct stop *stop, struct extent *extent)
{
	struct copy *copy = extent->copy;

	copy->writing = false;
	if (!copy->resident && !copy->unread && !copy->awaited)
		extent_drop_copy(stop, extent);
}

void
records_decline(struct index *index, struct range range, moment now)
{
	struct stop stop = index_enter(index, range.file);
	struct cursor cursor;

	if (find_waiting(&stop, range, &cursor)) {
		extent_open(&stop, cursor.extent);
		end_wait(&stop, cursor.extent);
		extent_close(&stop, cursor, now);
	}
	index_leave(&stop);
}

/* For an open extent. */
static void
set_record(struct stop *stop, struct extent *extent, const struct index_entry *entry,
	   struct segment *segment)
{
	extent_drop_record(extent);
	extent->segment = segment;
	extent->position = entry->position;
	segment->live += record_size(extent->size) + SEGMENT_ENTRY_SIZE;
	if (entry->datasets != stop->file->datasets ||
	    !path_digest_equal(entry->lineage, stop->file->label.lineage))
		segment_soil(segment);
}

void
records_place(struct index *index, const struct index_entry *entry, struct segment *segment,
	      struct provenance from, moment now)
{
	struct stop stop = index_enter(index, entry->range.file);
	struct cursor cursor;
	bool wanted = from.segment != NULL ? stop_find(&stop, entry->range, &cursor) &&
						     cursor.extent->segment == from.segment
					   : find_waiting(&stop, entry->range, &cursor) &&
						     cursor.extent->copy->ticket == from.ticket;

	if (wanted) {
		extent_open(&stop, cursor.extent);
		set_record(&stop, cursor.extent, entry, segment);
		if (from.segment == NULL)
			end_wait(&stop, cursor.extent);
		extent_close(&stop, cursor, now);
	} else {
		segment_soil(segment);
	}
	index_leave(&stop);
}

static bool
make_extent(struct stop *stop, struct range range, moment now, struct cursor *cursor)
{
	const struct account *account = &stop->index->accounts[stop->file->label.account];

	if (account->tier == TIER_MEMORY ||
	    (account->quota != CONFIG_UNLIMITED && account->held + range.size > account->quota))
		return false;
	if (stop_seek(stop, range.offset, cursor) &&
	    cursor_range(*cursor).offset < range_end(range))
		return false;
	return stop_insert(stop, range, now, cursor);
}

void
records_adopt(struct index *index, const struct index_entry *entry, struct segment *segment,
	      const struct label *label, moment now)
{
	struct stop stop = index_enter(index, entry->range.file);
	struct cursor cursor;

	if (stop.file == NULL)
		stop_adopt(&stop, entry->range.version, label);
	if (!stop_may_have_changed(&stop) && stop.file->version == entry->range.version &&
	    make_extent(&stop, entry->range, now, &cursor)) {
		stop_mark(&stop, stop.file->datasets | entry->datasets);
		set_record(&stop, cursor.extent, entry, segment);
		extent_close(&stop, cursor, now);
	} else {
		segment_soil(segment);
	}
	index_leave(&stop);
}

bool
records_refresh(struct index *index, struct index_entry *entry, const struct segment *segment)
{
	struct stop stop = index_enter(index, entry->range.file);
	struct cursor cursor;
	bool live = find_record(&stop, entry, segment, &cursor);

	if (live)
		describe(&stop, entry);
	index_leave(&stop);
	return live;
}

static bool
find_bare_record(const struct stop *stop, const struct index_entry *entry,
		 const struct segment *segment, struct cursor *cursor)
{
	return find_record(stop, entry, segment, cursor) && cursor->extent->copy == NULL &&
	       stop->index->accounts[stop->file->label.account].tier != TIER_DISK;
}

bool
records_lacks_copy(struct index *index, const struct index_entry *entry,
		   const struct segment *segment)
{
	struct stop stop = index_enter(index, entry->range.file);
	struct cursor cursor;
	bool lacks = find_bare_record(&stop, entry, segment, &cursor);

	index_leave(&stop);
	return lacks;
}

void
records_add_copy(struct index *index, const struct index_entry *entry,
		 const struct segment *segment, struct buffer *data, moment now)
{
	struct stop stop = index_enter(index, entry->range.file);
	uint32_t cost = entry->range.size + INDEX_COPY_COST;
	struct cursor cursor;

	if (find_bare_record(&stop, entry, segment, &cursor)) {
		struct copy copy = { .buffer = buffer_hold(data),
				     .data = data->data,
				     .cost = cost,
				     .resident = true };

		extent_add_copy(&stop, cursor, copy, now);
	} else {
		index->resident -= cost;
	}
	index_leave(&stop);
}

enum fate
records_judge(struct index *index, const struct index_entry *entry, const struct segment *segment,
	      struct claim claim, bool lenient, moment now, uint32_t *idle)
{
	struct stop stop = index_enter(index, entry->range.file);
	enum fate fate = FATE_DEAD;
	struct cursor cursor;

	if (find_record(&stop, entry, segment, &cursor)) {
		*idle = moment_since(cursor.extent->used_at, now);
		fate = evict_allowed(&stop, cursor.extent, claim, TIER_DISK, lenient, now)
			       ? FATE_REPLACEABLE
			       : FATE_STAYS;
	}
	index_leave(&stop);
	return fate;
}

bool
records_lose(struct index *index, const struct location *location)
{
	struct stop stop = index_enter(index, location->range.file);
	struct cursor cursor;
	bool known = stop_find(&stop, location->range, &cursor) &&
		     extent_has_record(cursor.extent, location);

	if (known) {
		extent_open(&stop, cursor.extent);
		extent_drop_record(cursor.extent);
		extent_close(&stop, cursor, 0);
	}
	index_leave(&stop);
	return known;
}
