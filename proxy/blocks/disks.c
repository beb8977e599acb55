#include "proxy/blocks/disks.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/disk.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/disk_segments.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/thread.h"

/* These keep a hung disk from hanging the daemon in disks_open() and disks_stop(). */
#define OPEN_TIMEOUT SECOND
#define STOP_TIMEOUT (10 * SECOND)

/* A disk whose thread has made no progress for this long is stalled. */
#define STALL_TIMEOUT (3 * SECOND)

/* After a disk has been unreadable for this long, its data may be cached again elsewhere. */
#define OFFLINE_TIMEOUT MINUTE

/* These bound one disk's queue, including resident copies, which cost only a disk_write. */
#define MAX_QUEUED_BYTES ((uint64_t)1 << 30)
#define MAX_QUEUED_WRITES 65536

/* The pool for reads has a quarter of the size of `buffers`, up to this. */
#define MAX_READ_POOL ((uint64_t)64 << 20)
#define POOL_TRIM_INTERVAL (2 * SECOND)

void
disks_trim_read_pool(struct disks *disks, int64_t now)
{
	int64_t last = disks->pool_trimmed_at;

	if (now - last >= POOL_TRIM_INTERVAL &&
	    atomic_compare_exchange_strong(&disks->pool_trimmed_at, &last, now))
		huge_pool_trim(disks->read_pool);
}

void
disks_update(struct disks *disks, const struct config *config)
{
	disks->limit = config->disk_size != CONFIG_UNLIMITED ? config->disk_size : INT64_MAX;
	disks->min_free_bytes = config->min_free.bytes;
	disks->min_free_share = config->min_free.share;
}

struct disks *
disks_open(const struct config *config, struct block_index *index, struct label_table *labels)
{
	struct disks *disks = NEW(struct disks);
	int64_t until = clock_now() + OPEN_TIMEOUT;

	disks->index = index;
	disks->labels = labels;
	disks_update(disks, config);
	disks->count = config->dirs.count;
	if (disks->count > 0)
		disks->read_pool =
			must(huge_pool_new(MIN(index->budget->limit / 4, MAX_READ_POOL)));
	for (size_t i = 0; i < disks->count; i++)
		disks->disk[i] = disk_new(disks, config->dirs.paths[i]);
	for (size_t i = 0; i < disks->count; i++)
		disks->disk[i]->thread = thread_start("disk", disk_thread_main, disks->disk[i]);
	for (size_t i = 0; i < disks->count; i++)
		while (!disks->disk[i]->open_tried && clock_now() < until)
			usleep(1000);
	return disks;
}

const char *
disks_locked_elsewhere(const struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->disk[i]->locked_elsewhere)
			return disks->disk[i]->path;
	return NULL;
}

static void
wake_all(struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++) {
		pthread_mutex_lock(&disks->disk[i]->lock);
		pthread_cond_signal(&disks->disk[i]->work_cond);
		pthread_mutex_unlock(&disks->disk[i]->lock);
	}
}

bool
disks_stop(struct disks *disks)
{
	int64_t until = clock_now() + STOP_TIMEOUT;
	bool stopped = true;

	disks->stopping = true;
	wake_all(disks);
	for (size_t i = 0; i < disks->count; i++) {
		struct disk *disk = disks->disk[i];

		while (!disk->thread_done &&
		       clock_now() < MIN(until, disk->heartbeat_at + STALL_TIMEOUT))
			usleep(1000);
		stopped &= disk->thread_done && thread_join_timeout(disk->thread) &&
			   disk_read_stop_threads(disk);
	}
	return stopped;
}

void
disks_free(struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		disk_free(disks->disk[i]);
	if (disks->read_pool != NULL)
		huge_pool_free(disks->read_pool);
	free(disks);
}

void
disks_tick(struct disks *disks, int64_t now)
{
	for (size_t i = 0; i < disks->count; i++) {
		struct disk *disk = disks->disk[i];
		struct disk_write *write;

		if (disk->flags.readable)
			disk->readable_at = now;
		disk->flags.offline = now - disk->readable_at >= OFFLINE_TIMEOUT;
		if (now - disk->heartbeat_at < STALL_TIMEOUT)
			continue;
		if (disk->state != DISK_STALLED)
			disk_set_state(disk, DISK_STALLED, "it has not answered for %g s",
				       clock_seconds(STALL_TIMEOUT));
		while ((write = disk_dequeue_write(disk)) != NULL)
			disk_end_write(disk, write, false);
	}
}

bool
disks_writable(const struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->disk[i]->state <= DISK_UP)
			return true;
	return false;
}

static bool
has_free_space(const struct disk *disk, uint32_t size)
{
	return disk->state == DISK_UP &&
	       disk_has_room(disk, disk->queued + disk_segments_max_growth(size)) &&
	       !block_evict_index_is_full(disk->all->index, msec32_now());
}

bool
disks_have_free_space(const struct disks *disks, uint32_t size)
{
	for (size_t i = 0; i < disks->count; i++)
		if (has_free_space(disks->disk[i], size) ||
		    (disks->disk[i]->state == DISK_UP && disks->disk[i]->flags.has_written))
			return true;
	return false;
}

bool
disks_congested(const struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->disk[i]->queued > MAX_QUEUED_BYTES / 2 ||
		    disks->disk[i]->write_count > MAX_QUEUED_WRITES / 2)
			return true;
	/*
	 * Transient copies may take half of `buffers`. Writes get half of that, so that a slow disk
	 * leaves room for read-ahead.
	 */
	return disks->transient_backlog > disks->index->budget->limit / 4;
}

/* Returns 2 if the disk has free space, 1 if it may find room by evicting, and otherwise 0. */
static int
write_preference(const struct disk *disk, struct space_request space, uint32_t size)
{
	if (disk->state > DISK_UP || disk->queued > MAX_QUEUED_BYTES)
		return 0;
	if (has_free_space(disk, size))
		return 2;
	if (disk->flags.has_written && !space.spares_written)
		return 1;
	if (space.evict != EVICT_IDLE)
		return space.evict == EVICT_UNPROTECTED;
	return clock_now() >= disk->gc_paused_until || space.group == disk->last_gc_group;
}

struct disk *
disks_choose(struct disks *disks, struct space_request space, uint32_t size)
{
	unsigned first = disks->count > 1 ? disks->round_robin++ : 0;
	struct disk *best = NULL;
	int best_preference = 0;

	for (size_t i = 0; i < disks->count; i++) {
		struct disk *disk = disks->disk[(first + i) % disks->count];
		int preference = write_preference(disk, space, size);

		/* Equally good disks take turns, unless one has a much longer queue. */
		if (preference > best_preference ||
		    (preference > 0 && preference == best_preference &&
		     disk->queued + 8 * BLOCK_SIZE < best->queued)) {
			best = disk;
			best_preference = preference;
		}
	}
	return best;
}

void
disks_queue_write(struct disk *disk, struct cache_range range, struct space_request space,
		  bool transient)
{
	struct disk_write *write = must(malloc(sizeof(*write)));
	bool queued;

	*write = (struct disk_write){ .range = range, .space = space, .transient = transient };
	disk->queued += range.size;
	disk->all->transient_backlog += transient ? range.size : 0;
	pthread_mutex_lock(&disk->lock);
	queued = disk->write_count < MAX_QUEUED_WRITES;
	if (queued) {
		STAILQ_INSERT_TAIL(&disk->writes, write, entry);
		if (disk->write_count++ == 0)
			pthread_cond_signal(&disk->work_cond);
	}
	pthread_mutex_unlock(&disk->lock);
	if (!queued)
		disk_end_write(disk, write, false);
}

uint64_t
disks_capacity(const struct disks *disks, const char **setting)
{
	uint64_t capacity = 0;

	for (size_t i = 0; i < disks->count; i++) {
		const struct disk *disk = disks->disk[i];
		int64_t free_space = disk->state <= DISK_UP ? disk->free_space : 0;
		int64_t usable = (int64_t)disk->bytes + free_space;

		if (disk->flags.readable && usable > 0)
			capacity += (uint64_t)usable;
	}
	*setting = disks->limit <= capacity ? "disk_size" : "dirs";
	return MIN(capacity, disks->limit);
}

uint64_t
disks_used(const struct disks *disks)
{
	return disks->used;
}

struct disk_stats
disks_stats(struct disks *disks, size_t index)
{
	return disk_get_stats(disks->disk[index]);
}

bool
disks_loaded(const struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->disk[i]->state == DISK_LOADING)
			return false;
	return true;
}

uint64_t
disks_barrier(struct disks *disks)
{
	uint64_t barrier = ++disks->barrier;

	wake_all(disks);
	return barrier;
}

bool
disks_barrier_passed(const struct disks *disks, uint64_t barrier)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->disk[i]->barrier_passed < barrier &&
		    disks->disk[i]->state != DISK_STALLED)
			return false;
	return true;
}

uint64_t
disks_failed_writes(const struct disks *disks)
{
	return disks->failed_writes;
}
