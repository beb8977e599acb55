#include "proxy/disks/disk.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/base/descriptors.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/records.h"
#include "proxy/config/escape.h"

#define FIRST_RETRY (2 * SECOND)
#define MAX_RETRY (30 * SECOND)

struct disk *
disk_new(struct disks *all, const char *path)
{
	struct disk *disk = NEW(struct disk);
	pthread_condattr_t monotonic;

	disk->all = all;
	disk->path = path;
	disk->folder = disk->lucky_group = -1;
	disk->shelf.readable = true;
	all->index->disks_away++;
	pthread_mutex_init(&disk->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&disk->ordered, &monotonic);
	pthread_cond_init(&disk->wanted, NULL);
	pthread_condattr_destroy(&monotonic);
	STAILQ_INIT(&disk->orders);
	TAILQ_INIT(&disk->reads);
	TAILQ_INIT(&disk->segments);
	disk->readable_at = clock_now();
	disk_beat(disk);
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
	if (disk->folder >= 0)
		close(disk->folder);
	pthread_cond_destroy(&disk->ordered);
	pthread_cond_destroy(&disk->wanted);
	pthread_mutex_destroy(&disk->lock);
	free(disk);
}

const char *
disk_state_name(enum disk_state state)
{
	static const char *const names[] = {
		[DISK_LOADING] = "loading", [DISK_UP] = "up",
		[DISK_FULL] = "full",       [DISK_READ_ONLY] = "read-only",
		[DISK_STALLED] = "stalled", [DISK_FAILED] = "failed",
	};

	return names[state];
}

static void
put_off_retry(struct disk *disk)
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
	enum disk_state was;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);

	pthread_mutex_lock(&disk->lock);
	was = atomic_exchange(&disk->state, state);
	disk->shelf.readable = state < DISK_STALLED;
	memcpy(disk->reason, reason, sizeof(reason));
	if (state > DISK_UP)
		put_off_retry(disk);
	if (was == DISK_UP && state != DISK_UP)
		disk->all->index->disks_away++;
	else if (was != DISK_UP && state == DISK_UP)
		index_note_return(disk->all->index);
	pthread_mutex_unlock(&disk->lock);

	if (state > DISK_UP && state != was)
		log_warning("the cache disk %s is %s: %s", ESCAPED(disk->path),
			    disk_state_name(state), reason);
	else if (state == DISK_UP && was != DISK_UP)
		log_info("the cache disk %s is up, with %lluM", ESCAPED(disk->path),
			 (unsigned long long)(disk->bytes >> 20));
}

bool
disk_fail(struct disk *disk, const char *what, int error)
{
	enum disk_state state = DISK_FAILED;

	/* What the disk holds can still be read. One that is loading must not keep commands
	 * waiting. */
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

	return disk->spare >= (int64_t)(bytes + reserve) &&
	       all->used + bytes + reserve * all->count <= all->limit;
}

struct order *
disk_take_order(struct disk *disk)
{
	struct order *order;

	pthread_mutex_lock(&disk->lock);
	if ((order = STAILQ_FIRST(&disk->orders)) != NULL) {
		STAILQ_REMOVE_HEAD(&disk->orders, entry);
		disk->order_count--;
	}
	pthread_mutex_unlock(&disk->lock);
	return order;
}

void
disk_end_order(struct disk *disk, struct order *order, bool written)
{
	if (!written) {
		records_decline(disk->all->index, order->range, moment_now());
		disk->all->spilled += order->claim.urge == URGE_FORCE;
	}
	disk->queued -= order->range.size;
	disk->all->backlog -= order->guest ? order->range.size : 0;
	free(order);
}

void
disk_decline_orders(struct disk *disk)
{
	struct order *order;

	while ((order = disk_take_order(disk)) != NULL)
		disk_end_order(disk, order, false);
}
