#include "proxy/blocks/disk.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/blocks/disk_fds.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* The wait before a faulty disk is tried again doubles from the first of these to the second. */
#define FIRST_RETRY (2 * SECOND)
#define MAX_RETRY (30 * SECOND)

static const char *const state_names[] = {
	[DISK_LOADING] = "loading",     [DISK_UP] = "up",           [DISK_FULL] = "full",
	[DISK_READ_ONLY] = "read-only", [DISK_STALLED] = "stalled", [DISK_FAILED] = "failed",
};

struct disk *
disk_new(struct disks *all, const char *path)
{
	struct disk *disk = NEW(struct disk);
	pthread_condattr_t monotonic;

	disk->all = all;
	disk->path = path;
	disk->fds = disk_fds_new(all->count);
	disk->index_buffer = must(malloc(SEGMENT_MAX_INDEX_SIZE));
	disk->dir_fd = disk->last_gc_group = -1;
	disk->flags.readable = true;
	all->index->disks_down++;
	pthread_mutex_init(&disk->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&disk->work_cond, &monotonic);
	pthread_cond_init(&disk->read_cond, NULL);
	pthread_condattr_destroy(&monotonic);
	STAILQ_INIT(&disk->writes);
	TAILQ_INIT(&disk->reads);
	TAILQ_INIT(&disk->segments);
	disk->readable_at = clock_now();
	disk_heartbeat(disk);
	return disk;
}

void
disk_free(struct disk *disk)
{
	for (struct segment *segment = TAILQ_FIRST(&disk->segments), *next; segment != NULL;
	     segment = next) {
		next = TAILQ_NEXT(segment, entry);
		free(segment);
	}
	disk_fds_free(disk->fds);
	if (disk->dir_fd >= 0)
		close(disk->dir_fd);
	pthread_cond_destroy(&disk->work_cond);
	pthread_cond_destroy(&disk->read_cond);
	pthread_mutex_destroy(&disk->lock);
	free(disk->index_buffer);
	free(disk);
}

/* The caller holds the disk's lock. The backoff is reset once the disk has worked for a while. */
static void
schedule_retry(struct disk *disk)
{
	int64_t now = clock_now();

	if (now < disk->retry_at)
		return;
	if (now - disk->retry_at > 2 * MAX_RETRY)
		disk->retry_wait = 0;
	disk->retry_wait = MIN(MAX(2 * disk->retry_wait, FIRST_RETRY), MAX_RETRY);
	disk->retry_at = now + disk->retry_wait;
}

void
disk_set_state(struct disk *disk, enum disk_state state, const char *format, ...)
{
	char reason[BLOCKS_REASON_SIZE];
	enum disk_state old_state;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);

	pthread_mutex_lock(&disk->lock);
	old_state = atomic_exchange(&disk->state, state);
	disk->flags.readable = state < DISK_STALLED;
	memcpy(disk->reason, reason, sizeof(reason));
	if (state > DISK_UP)
		schedule_retry(disk);
	if (old_state == DISK_UP && state != DISK_UP)
		disk->all->index->disks_down++;
	else if (old_state != DISK_UP && state == DISK_UP)
		index_note_disk_up(disk->all->index);
	pthread_mutex_unlock(&disk->lock);

	if (state > DISK_UP && state != old_state)
		log_warning("the cache disk %s is %s: %s", ESCAPED(disk->path), state_names[state],
			    reason);
	else if (state == DISK_UP && old_state != DISK_UP)
		log_info("the cache disk %s is up, with %lluM", ESCAPED(disk->path),
			 (unsigned long long)(disk->bytes >> 20));
}

bool
disk_fail(struct disk *disk, const char *what, int error)
{
	enum disk_state state = DISK_FAILED;

	/*
	 * A lack of file descriptors is not the disk's fault, so the disk stays in use. One that is
	 * still loading fails nevertheless, because commands wait for the loading to end.
	 */
	if (fd_shortage_check_errno(error) && disk->state != DISK_LOADING)
		return false;
	if (error == ENOSPC || error == EDQUOT)
		state = DISK_FULL;
	else if (error == EROFS)
		state = DISK_READ_ONLY;
	disk->errors++;
	disk_set_state(disk, state, "cannot %s: %s", what, ERROR_TEXT(error));
	return false;
}

bool
disk_has_room(const struct disk *disk, uint64_t bytes)
{
	const struct disks *all = disk->all;
	uint64_t reserve = disk->reserve;

	return disk->free_space >= (int64_t)(bytes + reserve) &&
	       all->used + bytes + reserve * all->count <= all->limit;
}

struct disk_write *
disk_dequeue_write(struct disk *disk)
{
	struct disk_write *write;

	pthread_mutex_lock(&disk->lock);
	if ((write = STAILQ_FIRST(&disk->writes)) != NULL) {
		STAILQ_REMOVE_HEAD(&disk->writes, entry);
		disk->write_count--;
	}
	pthread_mutex_unlock(&disk->lock);
	return write;
}

void
disk_end_write(struct disk *disk, struct disk_write *write, bool written)
{
	if (!written) {
		index_disk_cancel_write(disk->all->index, write->range, msec32_now());
		disk->all->failed_writes += write->space.evict == EVICT_UNPROTECTED;
	}
	disk->queued -= write->range.size;
	disk->all->transient_backlog -= write->transient ? write->range.size : 0;
	free(write);
}

struct disk_stats
disk_get_stats(struct disk *disk)
{
	struct disk_stats stats = { .path = disk->path,
				    .bytes = disk->bytes,
				    .read_bytes = disk->read_bytes,
				    .written_bytes = disk->written_bytes,
				    .errors = disk->errors };

	pthread_mutex_lock(&disk->lock);
	stats.state = state_names[disk->state];
	memcpy(stats.reason, disk->reason, sizeof(stats.reason));
	pthread_mutex_unlock(&disk->lock);
	return stats;
}
