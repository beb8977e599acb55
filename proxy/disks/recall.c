#include "proxy/disks/recall.h"

#include "proxy/base/memory.h"
#include "proxy/blocks/evict.h"
#include "proxy/blocks/records.h"
#include "proxy/disks/files.h"
#include "proxy/disks/reader.h"

#define QUIET (100 * MILLISECOND)

static bool
is_quiet(const struct disk *disk)
{
	return disk->state == DISK_UP && disk->order_count == 0 && !disk->all->stopping &&
	       disk->passed == disk->all->barrier && clock_now() - disk->read_at >= QUIET;
}

/* Returns false once memory is full. */
static bool
recall_record(struct disk *disk, const struct segment *segment, const struct index_entry *entry)
{
	struct location location = segment_location(segment, entry->position, entry->range);
	struct index *index = disk->all->index;
	uint32_t size = entry->range.size;
	struct buffer *pages, *exact = NULL;
	char *data;
	bool has_room;

	if (!records_lacks_copy(index, entry, segment))
		return true;
	disk_beat(disk);
	pages = must(buffer_new(reader_room(0, size)));
	if (reader_read(&location, 0, size, pages, &data) == 0)
		exact = must(buffer_copy(data, size));
	buffer_release(pages);
	if (exact == NULL)
		return true;
	/* Only now, so that the status does not count data that is still being read. */
	has_room = evict_take_memory(index, (struct claim){ .urge = URGE_SPARE },
				     size + INDEX_COPY_COST, moment_now());
	if (has_room)
		records_add_copy(index, entry, segment, exact, moment_now());
	buffer_release(exact);
	return has_room;
}

static struct segment *
find_unrecalled(struct disk *disk)
{
	struct segment *segment;

	TAILQ_FOREACH(segment, &disk->segments, entry)
		if (segment->has_warmed)
			break;
	return segment;
}

bool
recall_some(struct disk *disk, char *entries)
{
	struct segment *segment;
	ssize_t count, done = 0;

	if (!disk->recalling || !disk->all->index->knows_pins || !is_quiet(disk))
		return false;
	segment = find_unrecalled(disk);
	disk->recalling = segment != NULL;
	count = segment != NULL ? files_read_index(disk, segment->number, entries, false) : 0;
	for (; done < count && disk->recalling && is_quiet(disk); done++) {
		struct index_entry entry;

		if (index_entry_decode(entries + done * SEGMENT_ENTRY_SIZE, segment->number,
				       &entry) &&
		    entry.datasets != 0)
			disk->recalling = recall_record(disk, segment, &entry);
	}
	if (segment != NULL && done >= count)
		segment->has_warmed = false;
	return disk->recalling;
}
