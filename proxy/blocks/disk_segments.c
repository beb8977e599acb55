#include "proxy/blocks/disk_segments.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/disk_files.h"
#include "proxy/blocks/disk_writer.h"
#include "proxy/blocks/index_disk.h"
#include "proxy/blocks/sweep.h"
#include "proxy/lib/memory.h"

struct segment *
add_segment(struct disk *disk, uint32_t number)
{
	struct segment *segment = NEW(struct segment);

	segment->disk = &disk->flags;
	segment->number = number;
	TAILQ_INSERT_TAIL(&disk->segments, segment, entry);
	disk->segment_count++;
	return segment;
}

void
set_disk_usage(struct disk *disk, struct segment *segment, uint64_t disk_usage)
{
	uint64_t growth = disk_usage - segment->disk_usage;

	segment->disk_usage = disk_usage;
	disk->bytes += growth;
	disk->all->used += growth;
	disk->free_space -= (int64_t)growth;
}

static void
free_segment(struct disk *disk, struct segment *segment)
{
	set_disk_usage(disk, segment, 0);
	TAILQ_REMOVE(&disk->segments, segment, entry);
	disk->segment_count--;
	free(segment);
}

static bool
remove_file(struct disk *disk, uint32_t number, const char *kind)
{
	char name[SEGMENT_NAME_SIZE];

	return unlinkat(disk->dir_fd, segment_name(name, number, kind), 0) == 0 ||
	       errno == ENOENT || disk_fail(disk, "remove a file", errno);
}

bool
disk_segments_remove(struct disk *disk, struct segment *segment)
{
	disk_heartbeat(disk);
	if (!remove_file(disk, segment->number, "index") ||
	    !remove_file(disk, segment->number, "data"))
		return false;
	if (segment->live > 0)
		sweep_drop_records(disk->all->index, &disk->flags, segment);
	free_segment(disk, segment);
	return true;
}

void
disk_segments_unload(struct disk *disk)
{
	disk_segments_close_current(disk);
	if (disk->segment_count > 0)
		sweep_drop_records(disk->all->index, &disk->flags, NULL);
	for (struct segment *segment = TAILQ_FIRST(&disk->segments), *next; segment != NULL;
	     segment = next) {
		next = TAILQ_NEXT(segment, entry);
		free_segment(disk, segment);
	}
	disk->loaded = false;
}

static void
load_entry(struct disk *disk, struct segment *segment, const char *bytes, msec32_t now)
{
	const struct disks *all = disk->all;
	struct segment_entry entry;
	struct file_label label;

	if (!segment_entry_decode(bytes, segment->number, &entry))
		return;
	if (entry.datasets != 0)
		segment->has_warmed = disk->preloading = true;
	if (entry.position + segment_record_size(entry.range.size) <= segment->size &&
	    label_from_path(all->labels, entry.export, entry.digest, &label) &&
	    block_evict_for_index(all->index, now))
		index_disk_load_record(all->index, &entry, segment, &label, now);
	else
		segment_mark_dirty(segment);
}

static bool
load_segment(struct disk *disk, uint32_t number, char *entries)
{
	ssize_t count = disk_files_read_index(disk, number, entries, true);
	char name[SEGMENT_NAME_SIZE];
	struct stat data = { 0 };
	struct segment *segment;
	msec32_t now = msec32_now();

	if (count < 0 || (fstatat(disk->dir_fd, segment_name(name, number, "data"), &data,
				  AT_SYMLINK_NOFOLLOW) != 0 &&
			  errno != ENOENT))
		return disk_fail(disk, "read its index", errno);
	segment = add_segment(disk, number);
	segment->size = (uint32_t)MIN(data.st_size, 2 * SEGMENT_MAX_SIZE);
	segment->entries = (uint32_t)count;
	set_disk_usage(
		disk, segment,
		segment_disk_usage((uint64_t)data.st_size, (size_t)count * SEGMENT_ENTRY_SIZE));
	while (count-- > 0)
		load_entry(disk, segment, entries + count * SEGMENT_ENTRY_SIZE, now);
	if (segment->live == 0)
		segment_mark_dirty(segment);
	/* The oldest are searched first. */
	TAILQ_REMOVE(&disk->segments, segment, entry);
	TAILQ_INSERT_HEAD(&disk->segments, segment, entry);
	return true;
}

bool
disk_segments_load(struct disk *disk, char *entries)
{
	uint32_t *numbers;
	size_t count, done = 0;

	if (!disk_files_list(disk, &numbers, &count))
		return false;
	if (count > 0)
		disk->next_number = MAX(disk->next_number, numbers[0] + 1);
	while (done < count && !disk->all->stopping && load_segment(disk, numbers[done], entries)) {
		disk_heartbeat(disk);
		done++;
	}
	free(numbers);
	disk->loaded = done == count;
	return disk->loaded;
}

/* In place, as it needs no room then, and each entry has its own checksum. */
static bool
rewrite_index(struct disk *disk, const struct segment *segment, char *entries)
{
	ssize_t count = disk_files_read_index(disk, segment->number, entries, false);
	int fd, error;

	if (count <= 0)
		return count == 0 || disk_fail(disk, "read its index", errno);
	for (ssize_t i = 0; i < count; i++) {
		char *bytes = entries + i * SEGMENT_ENTRY_SIZE;
		struct segment_entry entry;

		if (segment_entry_decode(bytes, segment->number, &entry) &&
		    index_disk_refresh_entry(disk->all->index, &entry, segment))
			segment_entry_encode(bytes, segment->number, &entry);
		else
			memset(bytes, 0, SEGMENT_ENTRY_SIZE);
	}
	if ((fd = disk_files_open_index(disk, segment->number, O_WRONLY)) < 0)
		return errno == ENOENT || disk_fail(disk, "write its index", errno);
	error = disk_files_write(fd, entries, (size_t)count * SEGMENT_ENTRY_SIZE, 0);
	close(fd);
	return error == 0 || disk_fail(disk, "write its index", error);
}

bool
disk_segments_sync(struct disk *disk, char *entries)
{
	if (!atomic_exchange(&disk->flags.dirty, false))
		return true;
	for (struct segment *segment = TAILQ_FIRST(&disk->segments), *next; segment != NULL;
	     segment = next) {
		bool synced;

		next = TAILQ_NEXT(segment, entry);
		if (!atomic_exchange(&segment->dirty, false) && segment->live > 0)
			continue;
		disk_heartbeat(disk);
		if (segment->live == 0 && segment == disk_segments_current(disk))
			disk_segments_close_current(disk);
		if (segment->live == 0 && segment != disk_segments_current(disk))
			synced = disk_segments_remove(disk, segment);
		else
			synced = rewrite_index(disk, segment, entries);
		if (!synced) {
			segment_mark_dirty(segment);
			return false;
		}
	}
	return true;
}
