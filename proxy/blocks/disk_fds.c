#include "proxy/blocks/disk_fds.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proxy/blocks/disk_files.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/memory.h"

/* This many segments of the largest size hold 1 TiB. */
#define MAX_SLOTS 16384

/* All disks together take at most this fraction of the daemon's descriptors. */
#define LIMIT_DIVISOR 8

#define IDLE_TIMEOUT (10 * SECOND)

/* A zeroed slot is free. */
struct fd_slot {
	bool open;
	bool unwanted; /* the last user closes the file, and there are no new ones */
	int fd;
	uint32_t number;
	unsigned users;
	int64_t used_at;
};

struct disk_fds {
	size_t size;
	pthread_mutex_t lock; /* protects the rest, and is never held in a system call */
	uint64_t removals;
	size_t open_count;
	struct fd_slot slots[]; /* by the segment's number, modulo `size` */
};

struct disk_fds *
disk_fds_new(size_t disk_count)
{
	struct rlimit limit = { 0 };
	struct disk_fds *fds;
	size_t size;

	getrlimit(RLIMIT_NOFILE, &limit);
	size = MAX(MIN(limit.rlim_cur / LIMIT_DIVISOR / MAX(disk_count, 1), MAX_SLOTS), 1);
	fds = must(calloc(1, sizeof(*fds) + size * sizeof(struct fd_slot)));
	fds->size = size;
	pthread_mutex_init(&fds->lock, NULL);
	return fds;
}

void
disk_fds_free(struct disk_fds *fds)
{
	for (size_t i = 0; i < fds->size; i++)
		if (fds->slots[i].open)
			close(fds->slots[i].fd);
	pthread_mutex_destroy(&fds->lock);
	free(fds);
}

static struct fd_slot *
lock_slot(struct disk_fds *fds, uint32_t number)
{
	pthread_mutex_lock(&fds->lock);
	return &fds->slots[number % fds->size];
}

/* Also closes the slot's file, if that is unwanted and not in use. */
static void
unlock_slot(struct disk_fds *fds, struct fd_slot *slot)
{
	int fd = -1;

	if (slot->unwanted && slot->users == 0) {
		fd = slot->fd;
		*slot = (struct fd_slot){ 0 };
		fds->open_count--;
	}
	pthread_mutex_unlock(&fds->lock);
	if (fd >= 0)
		close(fd);
}

int
disk_fds_get(struct disk *disk, uint32_t number)
{
	struct disk_fds *fds = disk->fds;
	int64_t now = clock_now();
	struct fd_slot *slot = lock_slot(fds, number);
	uint64_t removals = fds->removals;
	int fd = -1;

	if (slot->open && !slot->unwanted && slot->number == number) {
		fd = slot->fd;
		slot->users++;
		slot->used_at = now;
	} else {
		slot->unwanted = slot->open;
	}
	unlock_slot(fds, slot);
	if (fd >= 0 || (fd = disk_files_open_data(disk, number, O_RDONLY)) < 0)
		return fd;
	/* Without O_DIRECT, the kernel would read ahead into a cache that each read drops. */
	if (!disk->direct)
		posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);

	/* The file that was opened may be one that has been removed meanwhile. */
	slot = lock_slot(fds, number);
	if (!slot->open && fds->removals == removals && !fd_shortage_is_recent()) {
		*slot = (struct fd_slot){
			.open = true, .fd = fd, .number = number, .users = 1, .used_at = now
		};
		fds->open_count++;
	}
	unlock_slot(fds, slot);
	return fd;
}

void
disk_fds_put(struct disk *disk, uint32_t number, int fd)
{
	struct fd_slot *slot = lock_slot(disk->fds, number);
	bool kept = slot->open && slot->fd == fd;

	slot->users -= kept;
	unlock_slot(disk->fds, slot);
	if (!kept)
		close(fd);
}

void
disk_fds_forget(struct disk *disk, uint32_t number)
{
	struct fd_slot *slot = lock_slot(disk->fds, number);

	disk->fds->removals++;
	slot->unwanted |= slot->open && slot->number == number;
	unlock_slot(disk->fds, slot);
}

static void
close_unused_since(struct disk_fds *fds, int64_t time)
{
	bool any_open = true;

	for (uint32_t i = 0; i < fds->size && any_open; i++) {
		struct fd_slot *slot = lock_slot(fds, i);

		any_open = fds->open_count > 0;
		slot->unwanted |= slot->open && slot->used_at < time;
		unlock_slot(fds, slot);
	}
}

void
disk_fds_forget_all(struct disk *disk)
{
	pthread_mutex_lock(&disk->fds->lock);
	disk->fds->removals++;
	pthread_mutex_unlock(&disk->fds->lock);
	close_unused_since(disk->fds, INT64_MAX);
}

void
disk_fds_trim(struct disk *disk, int64_t now)
{
	close_unused_since(disk->fds, fd_shortage_is_recent() ? INT64_MAX : now - IDLE_TIMEOUT);
}
