#include "proxy/blocks/disk_segments.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/disk_fds.h"
#include "proxy/blocks/disk_files.h"
#include "proxy/blocks/sweep.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/memory.h"

/* The staging buffer fits the largest record after the unfinished page of the last flush. */
#define STAGING_SIZE (BLOCK_SIZE + BLOCK_SIZE / 4)
#define MAX_STAGED 256

struct staged_record {
	struct segment_entry entry;
	struct record_source source;
	struct disk_write *write;
};

struct disk_writer {
	struct segment *segment; /* the current segment, or NULL */
	int data_fd, index_fd;

	/*
	 * The staging buffer begins with the segment's last, partly filled page. O_DIRECT writes
	 * whole pages, so that page is written again and no gap is left.
	 */
	char *staging;
	size_t filled;
	struct staged_record staged[MAX_STAGED];
	size_t count;
};

static struct segment *
add_segment(struct disk *disk, uint32_t number)
{
	struct segment *segment = NEW(struct segment);

	segment->disk = &disk->flags;
	segment->number = number;
	TAILQ_INSERT_TAIL(&disk->segments, segment, entry);
	disk->segment_count++;
	return segment;
}

static void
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
	       errno == ENOENT || disk_fail(disk, "remove a segment file", errno);
}

bool
disk_segments_remove(struct disk *disk, struct segment *segment)
{
	disk_heartbeat(disk);
	if (!remove_file(disk, segment->number, "index") ||
	    !remove_file(disk, segment->number, "data"))
		return false;
	disk_fds_forget(disk, segment->number);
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
	disk_fds_forget_all(disk);
	disk->loaded = false;
}

/*
 * An entry whose record is not wanted makes the segment dirty, so that it is erased. That includes
 * written data, as only memory had the NAS's version for it.
 */
static void
load_entry(struct disk *disk, struct segment *segment, const char *bytes, msec32_t now)
{
	const struct disks *all = disk->all;
	struct segment_entry entry;
	struct file_label label;

	if (!segment_entry_decode(bytes, segment->number, &entry))
		return;
	if (entry.datasets != 0)
		segment->has_warmed = disk->promoting = true;
	if (entry.position + segment_record_size(entry.range.size) <= segment->size &&
	    !version_is_made_up(entry.range.version) &&
	    label_from_path(all->labels, entry.export, entry.digest, &label) &&
	    block_evict_for_index(all->index, now))
		index_disk_load_record(all->index, &entry, segment, &label, now);
	else
		segment_mark_dirty(segment);
}

static bool
load_segment(struct disk *disk, uint32_t number)
{
	ssize_t count = disk_files_read_index(disk, number, true);
	char name[SEGMENT_NAME_SIZE];
	struct stat data = { 0 };
	struct segment *segment;
	msec32_t now = msec32_now();

	if (count < 0 || (fstatat(disk->dir_fd, segment_name(name, number, "data"), &data,
				  AT_SYMLINK_NOFOLLOW) != 0 &&
			  errno != ENOENT))
		return disk_fail(disk, "read an index file", errno);
	segment = add_segment(disk, number);
	segment->size = (uint32_t)MIN(data.st_size, 2 * SEGMENT_MAX_SIZE);
	segment->entries = (uint32_t)count;
	set_disk_usage(
		disk, segment,
		segment_disk_usage((uint64_t)data.st_size, (size_t)count * SEGMENT_ENTRY_SIZE));
	while (count-- > 0)
		load_entry(disk, segment, disk_entry_bytes(disk, count), now);
	if (segment->live == 0)
		segment_mark_dirty(segment);
	/* The newest segment is loaded first, but disk_gc is to examine the oldest first. */
	TAILQ_REMOVE(&disk->segments, segment, entry);
	TAILQ_INSERT_HEAD(&disk->segments, segment, entry);
	return true;
}

bool
disk_segments_load(struct disk *disk)
{
	uint32_t *numbers;
	size_t count, done = 0;

	if (!disk_files_list(disk, &numbers, &count))
		return false;
	if (count > 0)
		disk->next_number = MAX(disk->next_number, numbers[0] + 1);
	while (done < count && !disk->all->stopping && load_segment(disk, numbers[done])) {
		disk_heartbeat(disk);
		done++;
	}
	free(numbers);
	disk->loaded = done == count;
	return disk->loaded;
}

/*
 * Rewrites the index file in place. That needs no free space, and is safe against a crash because
 * each entry has its own checksum.
 */
static bool
rewrite_index(struct disk *disk, const struct segment *segment)
{
	ssize_t count = disk_files_read_index(disk, segment->number, false);
	int fd, error;

	if (count <= 0)
		return count == 0 || disk_fail(disk, "read an index file", errno);
	for (ssize_t i = 0; i < count; i++) {
		char *bytes = disk_entry_bytes(disk, i);
		struct segment_entry entry;

		if (segment_entry_decode(bytes, segment->number, &entry) &&
		    index_disk_refresh_entry(disk->all->index, &entry, segment))
			segment_entry_encode(bytes, segment->number, &entry);
		else
			memset(bytes, 0, SEGMENT_ENTRY_SIZE);
	}
	if ((fd = disk_files_open_index(disk, segment->number, O_WRONLY)) < 0)
		return errno == ENOENT || disk_fail(disk, "write an index file", errno);
	error = disk_files_write(fd, disk->index_buffer, (size_t)count * SEGMENT_ENTRY_SIZE, 0);
	close(fd);
	return error == 0 || disk_fail(disk, "write an index file", error);
}

bool
disk_segments_sync(struct disk *disk)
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
			synced = rewrite_index(disk, segment);
		if (!synced) {
			segment_mark_dirty(segment);
			return false;
		}
	}
	return true;
}

struct disk_writer *
disk_writer_new(void)
{
	struct disk_writer *writer = NEW(struct disk_writer);

	writer->staging = must(aligned_alloc(SEGMENT_PAGE, STAGING_SIZE));
	return writer;
}

void
disk_writer_free(struct disk_writer *writer)
{
	free(writer->staging);
	free(writer);
}

uint64_t
disk_segments_max_growth(uint32_t data_size)
{
	return segment_disk_usage(segment_record_size(data_size), SEGMENT_ENTRY_SIZE);
}

const struct segment *
disk_segments_current(const struct disk *disk)
{
	return disk->writer->segment;
}

void
disk_segments_close_current(struct disk *disk)
{
	struct disk_writer *writer = disk->writer;

	assert(writer->count == 0);
	if (writer->segment == NULL)
		return;
	close(writer->data_fd);
	close(writer->index_fd);
	if (writer->segment->live == 0)
		segment_mark_dirty(writer->segment);
	writer->segment = NULL;
	writer->filled = 0;
}

static bool
open_segment(struct disk *disk)
{
	struct disk_writer *writer = disk->writer;
	int flags = O_WRONLY | O_CREAT | O_TRUNC, error;
	char name[SEGMENT_NAME_SIZE];

	if ((writer->data_fd = disk_files_open_data(disk, disk->next_number, flags)) >= 0 &&
	    (writer->index_fd = disk_files_open_index(disk, disk->next_number, flags)) >= 0) {
		writer->segment = add_segment(disk, disk->next_number++);
		return true;
	}
	error = errno;
	if (writer->data_fd >= 0)
		close(writer->data_fd);
	unlinkat(disk->dir_fd, segment_name(name, disk->next_number, "data"), 0);
	/* Skip a number whose files cannot be created, unless descriptors have run out. */
	disk->next_number += !fd_shortage_check_errno(error);
	return disk_fail(disk, "create a segment file", error);
}

/* Writes the data before the entries, so that after a kill no entry refers to unwritten data. */
static int
write_staged(struct disk *disk)
{
	struct disk_writer *writer = disk->writer;
	const struct segment *segment = writer->segment;
	char entries[MAX_STAGED * SEGMENT_ENTRY_SIZE];
	size_t size = page_ceiling(writer->filled);
	int error;

	assert(segment != NULL);
	memset(writer->staging + writer->filled, 0, size - writer->filled);
	error = disk_files_write_data(disk, writer->data_fd, writer->staging, size,
				      segment->size - writer->filled);
	if (error != 0)
		return error;
	disk->written_bytes += size;
	for (size_t i = 0; i < writer->count; i++)
		segment_entry_encode(entries + i * SEGMENT_ENTRY_SIZE, segment->number,
				     &writer->staged[i].entry);
	return disk_files_write(writer->index_fd, entries, writer->count * SEGMENT_ENTRY_SIZE,
				(segment->entries - writer->count) * SEGMENT_ENTRY_SIZE);
}

bool
disk_segments_flush(struct disk *disk)
{
	struct disk_writer *writer = disk->writer;
	size_t whole = page_floor(writer->filled);
	msec32_t now;
	int error;

	if (writer->count == 0)
		return true;
	disk_heartbeat(disk);
	error = write_staged(disk);
	now = msec32_now();
	for (const struct staged_record *staged = writer->staged;
	     staged < writer->staged + writer->count; staged++) {
		if (error == 0)
			index_disk_end_write(disk->all->index, &staged->entry, writer->segment,
					     staged->source, now);
		if (staged->write != NULL)
			disk_end_write(disk, staged->write, error == 0);
	}
	writer->count = 0;
	writer->filled -= whole;
	memmove(writer->staging, writer->staging + whole, writer->filled);
	if (error == 0)
		return true;
	disk_segments_close_current(disk);
	return disk_fail(disk, "write to it", error);
}

/* Flushes and starts a new segment as needed, so that a record of `size` bytes can be staged. */
static bool
prepare_append(struct disk *disk, uint32_t size)
{
	struct disk_writer *writer = disk->writer;
	const struct segment *segment = writer->segment;
	bool segment_full =
		segment != NULL &&
		(segment->entries == SEGMENT_MAX_ENTRIES ||
		 segment->size + size + segment->entries * SEGMENT_ENTRY_SIZE > disk->segment_size);

	if ((segment_full || writer->count == MAX_STAGED || writer->filled + size > STAGING_SIZE) &&
	    !disk_segments_flush(disk))
		return false;
	if (segment_full)
		disk_segments_close_current(disk);
	return writer->segment != NULL || open_segment(disk);
}

bool
disk_segments_append(struct disk *disk, struct segment_entry entry, const char *data,
		     struct record_source from, struct disk_write *write)
{
	struct disk_writer *writer = disk->writer;
	uint32_t size = segment_record_size(entry.range.size);
	struct segment *segment;

	if (!prepare_append(disk, size)) {
		if (write != NULL)
			disk_end_write(disk, write, false);
		return false;
	}
	segment = writer->segment;
	assert(segment != NULL);
	entry.position = segment->size;
	segment_record_encode(writer->staging + writer->filled, entry.range, data);
	writer->filled += size;
	writer->staged[writer->count++] = (struct staged_record){ entry, from, write };
	segment->size += size;
	segment->entries++;
	set_disk_usage(disk, segment,
		       segment_disk_usage(segment->size, segment->entries * SEGMENT_ENTRY_SIZE));
	return true;
}
