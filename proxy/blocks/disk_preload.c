#include "proxy/blocks/disk_preload.h"

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/disk_files.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/lib/memory.h"

#define PRELOAD_IDLE_TIME (100 * MILLISECOND)

static bool
disk_is_idle(const struct disk *disk)
{
	return disk->state == DISK_UP && disk->write_count == 0 && !disk->all->stopping &&
	       disk->barrier_passed == disk->all->barrier &&
	       clock_now() - disk->read_at >= PRELOAD_IDLE_TIME;
}

/* Returns false once memory is full. */
static bool
preload_record(struct disk *disk, const struct segment *segment, const struct segment_entry *entry)
{
	struct disk_location location = segment_location(segment, entry->position, entry->range);
	struct block_index *index = disk->all->index;
	uint32_t size = entry->range.size;
	struct buffer *pages, *exact = NULL;
	char *data;
	bool has_room;

	if (!index_disk_wants_copy(index, entry, segment))
		return true;
	disk_heartbeat(disk);
	pages = must(buffer_new(disk_read_buffer_size(0, size)));
	if (disk_read_sync(&location, 0, size, pages, &data) == 0)
		exact = must(buffer_copy(data, size));
	buffer_release(pages);
	if (exact == NULL)
		return true;
	/* Only now, so that the status does not count data that is still being read. */
	has_room =
		block_evict_reserve_memory(index, (struct space_request){ .evict = EVICT_NOTHING },
					   size + INDEX_COPY_COST, msec32_now());
	if (has_room)
		index_disk_add_copy(index, entry, segment, exact, msec32_now());
	buffer_release(exact);
	return has_room;
}

static struct segment *
find_warmed_segment(struct disk *disk)
{
	struct segment *segment;

	TAILQ_FOREACH(segment, &disk->segments, entry)
		if (segment->has_warmed)
			break;
	return segment;
}

bool
preload_segment(struct disk *disk, char *entries)
{
	struct segment *segment;
	ssize_t count, done = 0;

	if (!disk->preloading || !disk->all->index->pins_known || !disk_is_idle(disk))
		return false;
	segment = find_warmed_segment(disk);
	disk->preloading = segment != NULL;
	count = segment != NULL ? disk_files_read_index(disk, segment->number, entries, false) : 0;
	for (; done < count && disk->preloading && disk_is_idle(disk); done++) {
		struct segment_entry entry;

		if (segment_entry_decode(entries + done * SEGMENT_ENTRY_SIZE, segment->number,
					 &entry) &&
		    entry.datasets != 0)
			disk->preloading = preload_record(disk, segment, &entry);
	}
	if (segment != NULL && done >= count)
		segment->has_warmed = false;
	return disk->preloading;
}
