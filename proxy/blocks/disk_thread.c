/*
 * Each cache disk has a thread that runs disk_thread_main(). The thread opens the disk and loads
 * its index, writes the queued extents, keeps the index files current, frees space, and tries a
 * faulty disk again. After a start, it also reads warmed data back into free memory while no client
 * is reading from the disk.
 */
#include "proxy/blocks/disk.h"

#include <time.h>

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/disk_fds.h"
#include "proxy/blocks/disk_files.h"
#include "proxy/blocks/disk_gc.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/disk_segments.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/lib/memory.h"

/* Warmed data is read into memory only if no client has read from the disk for this long. */
#define PROMOTE_IDLE_TIME (100 * MILLISECOND)

/* The disk is checked, and its index files are rewritten, this often and at each barrier. */
#define MAINTENANCE_INTERVAL (250 * MILLISECOND)

/* A small write waits this long, so that more can be written together with it. */
#define WRITE_BATCH_DELAY (2 * MILLISECOND)

/* A stalled disk stays stalled if its probe takes longer than this. */
#define PROBE_TIMEOUT (500 * MILLISECOND)

static bool
disk_is_idle(const struct disk *disk)
{
	return disk->state == DISK_UP && disk->write_count == 0 && !disk->all->stopping &&
	       disk->barrier_passed == disk->all->barrier &&
	       clock_now() - disk->read_at >= PROMOTE_IDLE_TIME;
}

/* Copies a record into memory, unless it has a copy there. Returns false if memory is full. */
static bool
promote_record(struct disk *disk, const struct segment *segment, const struct segment_entry *entry)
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
	/* Reserve only now, so that the status counts no data that is still being read. */
	has_room =
		block_evict_reserve_memory(index, (struct space_request){ .evict = EVICT_NOTHING },
					   size + INDEX_COPY_COST, msec32_now());
	if (has_room)
		index_disk_add_copy(index, entry, segment, exact, msec32_now());
	buffer_release(exact);
	return has_room;
}

/* Copies one segment's warmed records into memory. Returns whether the next can follow at once. */
static bool
promote_segment(struct disk *disk)
{
	struct segment *segment;
	ssize_t count, done = 0;

	if (!disk->promoting || !disk->all->index->pins_known || !disk_is_idle(disk))
		return false;
	TAILQ_FOREACH(segment, &disk->segments, entry)
		if (segment->has_warmed)
			break;
	disk->promoting = segment != NULL;
	if (segment == NULL)
		return false;
	count = disk_files_read_index(disk, segment->number, false);
	for (; done < count && disk->promoting && disk_is_idle(disk); done++) {
		struct segment_entry entry;

		if (segment_entry_decode(disk_entry_bytes(disk, done), segment->number, &entry) &&
		    entry.datasets != 0)
			disk->promoting = promote_record(disk, segment, &entry);
	}
	if (done >= count)
		segment->has_warmed = false;
	return disk->promoting;
}

/*
 * Copies a segment's warmed data into memory, or else sleeps until there is a write, a barrier or a
 * stop to handle, or until maintenance is due.
 */
static void
promote_or_wait(struct disk *disk)
{
	int64_t until = clock_now() + MAINTENANCE_INTERVAL;
	struct timespec deadline = { until / SECOND, until % SECOND };
	bool may_write = disks_loaded(disk->all);

	if (promote_segment(disk))
		return;
	pthread_mutex_lock(&disk->lock);
	while ((disk->write_count == 0 || !may_write) && !disk->all->stopping &&
	       (disk->barrier_passed == disk->all->barrier || !may_write) &&
	       pthread_cond_timedwait(&disk->work_cond, &disk->lock, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&disk->lock);
	if (disk->queued > 0 && disk->queued < BLOCK_SIZE)
		nanosleep(&(struct timespec){ 0, WRITE_BATCH_DELAY }, NULL);
}

/* Opens, loads, measures and probes the disk as far as is needed, and sets its state. */
static void
bring_up(struct disk *disk)
{
	int64_t started_at;
	bool is_new, opened = disk_files_open_dir(disk, &is_new);

	disk->open_tried = true;
	if (!opened)
		return;
	if (is_new || !disk->loaded) {
		disk_segments_unload(disk);
		if (!disk_segments_load(disk))
			return;
	}
	if (!disk_files_measure(disk))
		return;
	if (disk->segment_count == 0 && disk->free_space < (int64_t)(2 * disk->reserve)) {
		disk_set_state(disk, DISK_FULL,
			       "other files leave its file system no free space beyond min_free");
		return;
	}
	if (disk->state == DISK_UP)
		return;
	started_at = clock_now();
	if (!disk_files_probe(disk))
		return;
	if (disk->state == DISK_STALLED && clock_now() - started_at > PROBE_TIMEOUT)
		disk_set_state(disk, DISK_STALLED, "it is still slow to answer");
	else
		disk_set_state(disk, DISK_UP, "%s", "");
}

/*
 * Checks a faulty disk when its retry is due. A disk that is up is always checked, because its
 * directory may have been removed or mounted over.
 */
static void
check_disk(struct disk *disk)
{
	int64_t now = clock_now();
	bool due;

	pthread_mutex_lock(&disk->lock);
	due = disk->state <= DISK_UP || now >= disk->retry_at;
	pthread_mutex_unlock(&disk->lock);
	disk_fds_trim(disk, now);
	disks_trim_read_pool(disk->all, now);
	if (due)
		bring_up(disk);
	if (disk->flags.offline && disk->state == DISK_FAILED)
		disk_segments_unload(disk);
}

static void
write_extent(struct disk *disk, struct disk_write *write)
{
	struct segment_entry entry = { .range = write->range };
	struct record_source source;
	struct buffer *buffer;
	const char *data;

	if (disk->state != DISK_UP || !disk_gc_make_room(disk, write->space, write->range.size)) {
		disk_end_write(disk, write, false);
	} else if ((buffer = index_disk_get_data(disk->all->index, &entry, &data, &source)) ==
		   NULL) {
		/* The file has changed, so there is nothing to write. */
		disk_end_write(disk, write, true);
	} else {
		disk_segments_append(disk, entry, data, source, write);
		buffer_release(buffer);
	}
}

/* Writes only what is queued now, so that maintenance and barriers get their turn under load. */
static void
write_queued(struct disk *disk)
{
	size_t count = disk->write_count;
	struct disk_write *write;

	while (count-- > 0 && (write = disk_dequeue_write(disk)) != NULL)
		write_extent(disk, write);
	disk_segments_flush(disk);
}

void *
disk_thread_main(void *argument)
{
	struct disk *disk = argument;
	int64_t maintained_at = 0;

	disk->writer = disk_writer_new();
	for (bool last = false; !last; promote_or_wait(disk)) {
		uint64_t barrier = disk->all->barrier;
		bool maintenance_due;

		last = disk->all->stopping;
		maintenance_due = last || barrier != disk->barrier_passed ||
				  clock_now() - maintained_at >= MAINTENANCE_INTERVAL;
		disk_heartbeat(disk);
		if (maintenance_due && !last)
			check_disk(disk);
		/* Wait for all disks to load: only then is the use of disk_size known. */
		if (!last && !disks_loaded(disk->all))
			continue;
		write_queued(disk);
		if (maintenance_due && (disk->state <= DISK_UP || disk->state == DISK_FULL) &&
		    disk_segments_sync(disk))
			disk_gc_shrink(disk);
		if (maintenance_due)
			maintained_at = clock_now();
		disk->barrier_passed = barrier;
	}
	disk_segments_close_current(disk);
	disk_writer_free(disk->writer);
	disk->thread_done = true;
	return NULL;
}
