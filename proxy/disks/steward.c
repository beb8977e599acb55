#include "proxy/disks/steward.h"

#include <stdlib.h>
#include <time.h>

#include "proxy/base/memory.h"
#include "proxy/disks/catalog.h"
#include "proxy/disks/files.h"
#include "proxy/disks/recall.h"
#include "proxy/disks/reclaim.h"
#include "proxy/disks/writer.h"

#define ROUND (250 * MILLISECOND)

/* For more to write at once. */
#define GATHERING (2 * MILLISECOND)

/* A disk that answers later than this is not over its stall. */
#define PROBE_LIMIT (500 * MILLISECOND)

static void
await_orders(struct disk *disk)
{
	int64_t until = clock_now() + ROUND;
	struct timespec deadline = { until / SECOND, until % SECOND };
	bool writes = disks_loaded(disk->all);

	pthread_mutex_lock(&disk->lock);
	while ((disk->order_count == 0 || !writes) && !disk->all->stopping &&
	       (disk->passed == disk->all->barrier || !writes) &&
	       pthread_cond_timedwait(&disk->ordered, &disk->lock, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&disk->lock);
	if (disk->queued > 0 && disk->queued < BLOCK_SIZE)
		nanosleep(&(struct timespec){ 0, GATHERING }, NULL);
}

static void
pass_time(struct disk *disk, char *entries)
{
	if (!recall_some(disk, entries))
		await_orders(disk);
}

static void
recover(struct disk *disk, char *entries)
{
	int64_t started_at;
	bool is_new, opened = folder_open(disk, &is_new);

	disk->tried = true;
	if (!opened)
		return;
	if (is_new || !disk->loaded) {
		catalog_unload(disk);
		if (!catalog_load(disk, entries))
			return;
	}
	if (!folder_measure(disk))
		return;
	if (disk->segment_count == 0 && disk->spare < (int64_t)(2 * disk->reserve)) {
		disk_set_state(disk, DISK_FULL, "other files leave no more than min_free");
		return;
	}
	if (disk->state == DISK_UP)
		return;
	started_at = clock_now();
	if (!folder_probe(disk))
		return;
	if (disk->state == DISK_STALLED && clock_now() - started_at > PROBE_LIMIT)
		disk_set_state(disk, DISK_STALLED, "it is still slow to answer");
	else
		disk_set_state(disk, DISK_UP, "%s", "");
}

/* Looks at a disk that is up too, as its folder may have been removed or mounted over. */
static void
examine(struct disk *disk, char *entries)
{
	int64_t now = clock_now();
	bool due;

	pthread_mutex_lock(&disk->lock);
	due = disk->state <= DISK_UP || now >= disk->retry_at;
	pthread_mutex_unlock(&disk->lock);
	if (due)
		recover(disk, entries);
	if (disk->shelf.forsaken && disk->state == DISK_FAILED)
		catalog_unload(disk);
}

static void
write_order(struct disk *disk, struct order *order, char *entries)
{
	struct index_entry entry = { .range = order->range };
	struct provenance from;
	struct buffer *buffer;
	const char *data;

	if (disk->state != DISK_UP ||
	    !reclaim_for(disk, order->claim, order->range.size, entries)) {
		disk_end_order(disk, order, false);
	} else if ((buffer = records_borrow(disk->all->index, &entry, &data, &from)) == NULL) {
		disk_end_order(disk, order, true); /* its file has changed */
	} else {
		writer_append(disk, entry, data, from, order);
		buffer_release(buffer);
	}
}

/* Those that are there now, so that the round ends under any load. */
static void
write_orders(struct disk *disk, char *entries)
{
	size_t count = disk->order_count;
	struct order *order;

	while (count-- > 0 && (order = disk_take_order(disk)) != NULL)
		write_order(disk, order, entries);
	writer_flush(disk);
}

void *
steward_run(void *argument)
{
	struct disk *disk = argument;
	char *entries = must(malloc(SEGMENT_MAX_ENTRIES * SEGMENT_ENTRY_SIZE));
	int64_t tended_at = 0;

	disk->writer = writer_new();
	for (bool last = false; !last; pass_time(disk, entries)) {
		uint64_t barrier = disk->all->barrier;
		bool tending;

		last = disk->all->stopping;
		tending = last || barrier != disk->passed || clock_now() - tended_at >= ROUND;
		disk_beat(disk);
		if (tending && !last)
			examine(disk, entries);
		/* Until all are loaded, it is not known how much of disk_size is taken. */
		if (!last && !disks_loaded(disk->all))
			continue;
		write_orders(disk, entries);
		if (tending && (disk->state <= DISK_UP || disk->state == DISK_FULL) &&
		    catalog_tidy(disk, entries))
			reclaim_excess(disk, entries);
		if (tending)
			tended_at = clock_now();
		disk->passed = barrier;
	}
	writer_close_segment(disk);
	writer_free(disk->writer);
	free(entries);
	disk->ended = true;
	return NULL;
}
