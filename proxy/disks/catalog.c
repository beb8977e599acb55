#include "proxy/disks/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/base/memory.h"
#include "proxy/blocks/evict.h"
#include "proxy/blocks/records.h"
#include "proxy/blocks/sweep.h"
#include "proxy/disks/files.h"
#include "proxy/disks/writer.h"

struct segment *
catalog_add(struct disk *disk, uint32_t number)
{
	struct segment *segment = NEW(struct segment);

	segment->shelf = &disk->shelf;
	segment->number = number;
	TAILQ_INSERT_TAIL(&disk->segments, segment, entry);
	disk->segment_count++;
	return segment;
}

void
catalog_resize(struct disk *disk, struct segment *segment, uint64_t footprint)
{
	uint64_t growth = footprint - segment->footprint;

	segment->footprint = footprint;
	disk->bytes += growth;
	disk->all->used += growth;
	disk->spare -= (int64_t)growth;
}

static void
forget(struct disk *disk, struct segment *segment)
{
	catalog_resize(disk, segment, 0);
	TAILQ_REMOVE(&disk->segments, segment, entry);
	disk->segment_count--;
	free(segment);
}

static bool
remove_file(struct disk *disk, uint32_t number, const char *kind)
{
	char name[SEGMENT_NAME_SIZE];

	return unlinkat(disk->folder, segment_name(name, number, kind), 0) == 0 ||
	       errno == ENOENT || disk_fail(disk, "remove a file", errno);
}

bool
catalog_remove(struct disk *disk, struct segment *segment)
{
	disk_beat(disk);
	if (!remove_file(disk, segment->number, "index") ||
	    !remove_file(disk, segment->number, "data"))
		return false;
	if (segment->live > 0)
		sweep_records(disk->all->index, &disk->shelf, segment);
	forget(disk, segment);
	return true;
}

void
catalog_unload(struct disk *disk)
{
	writer_close_segment(disk);
	if (disk->segment_count > 0)
		sweep_records(disk->all->index, &disk->shelf, NULL);
	for (struct segment *segment = TAILQ_FIRST(&disk->segments), *next; segment != NULL;
	     segment = next) {
		next = TAILQ_NEXT(segment, entry);
		forget(disk, segment);
	}
	disk->loaded = false;
}

static void
adopt(struct disk *disk, struct segment *segment, const char *bytes, moment now)
{
	const struct disks *all = disk->all;
	struct index_entry entry;
	struct label label;

	if (!index_entry_decode(bytes, segment->number, &entry))
		return;
	if (entry.datasets != 0)
		segment->has_warmed = disk->recalling = true;
	if (entry.position + record_size(entry.range.size) <= segment->size &&
	    labels_recall(all->labels, entry.export, entry.lineage, &label) &&
	    evict_for_index(all->index, now))
		records_adopt(all->index, &entry, segment, &label, now);
	else
		segment_soil(segment);
}

static bool
load_segment(struct disk *disk, uint32_t number, char *entries)
{
	ssize_t count = files_read_index(disk, number, entries, true);
	char name[SEGMENT_NAME_SIZE];
	struct stat data = { 0 };
	struct segment *segment;
	moment now = moment_now();

	if (count < 0 || (fstatat(disk->folder, segment_name(name, number, "data"), &data,
				  AT_SYMLINK_NOFOLLOW) != 0 &&
			  errno != ENOENT))
		return disk_fail(disk, "read its index", errno);
	segment = catalog_add(disk, number);
	segment->size = (uint32_t)MIN(data.st_size, 2 * SEGMENT_MAX_SIZE);
	segment->entries = (uint32_t)count;
	catalog_resize(
		disk, segment,
		segment_footprint((uint64_t)data.st_size, (size_t)count * SEGMENT_ENTRY_SIZE));
	while (count-- > 0)
		adopt(disk, segment, entries + count * SEGMENT_ENTRY_SIZE, now);
	if (segment->live == 0)
		segment_soil(segment);
	/* The oldest are searched first. */
	TAILQ_REMOVE(&disk->segments, segment, entry);
	TAILQ_INSERT_HEAD(&disk->segments, segment, entry);
	return true;
}

bool
catalog_load(struct disk *disk, char *entries)
{
	uint32_t *numbers;
	size_t count, done = 0;

	if (!folder_list(disk, &numbers, &count))
		return false;
	if (count > 0)
		disk->next_number = MAX(disk->next_number, numbers[0] + 1);
	while (done < count && !disk->all->stopping && load_segment(disk, numbers[done], entries)) {
		disk_beat(disk);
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
	ssize_t count = files_read_index(disk, segment->number, entries, false);
	int fd, error;

	if (count <= 0)
		return count == 0 || disk_fail(disk, "read its index", errno);
	for (ssize_t i = 0; i < count; i++) {
		char *bytes = entries + i * SEGMENT_ENTRY_SIZE;
		struct index_entry entry;

		if (index_entry_decode(bytes, segment->number, &entry) &&
		    records_refresh(disk->all->index, &entry, segment))
			index_entry_encode(bytes, segment->number, &entry);
		else
			memset(bytes, 0, SEGMENT_ENTRY_SIZE);
	}
	if ((fd = files_open_index(disk, segment->number, O_WRONLY)) < 0)
		return errno == ENOENT || disk_fail(disk, "write its index", errno);
	error = files_write(fd, entries, (size_t)count * SEGMENT_ENTRY_SIZE, 0);
	close(fd);
	return error == 0 || disk_fail(disk, "write its index", error);
}

bool
catalog_tidy(struct disk *disk, char *entries)
{
	if (!atomic_exchange(&disk->shelf.dirty, false))
		return true;
	for (struct segment *segment = TAILQ_FIRST(&disk->segments), *next; segment != NULL;
	     segment = next) {
		bool tidied;

		next = TAILQ_NEXT(segment, entry);
		if (!atomic_exchange(&segment->dirty, false) && segment->live > 0)
			continue;
		disk_beat(disk);
		if (segment->live == 0 && segment == writer_segment(disk))
			writer_close_segment(disk);
		if (segment->live == 0 && segment != writer_segment(disk))
			tidied = catalog_remove(disk, segment);
		else
			tidied = rewrite_index(disk, segment, entries);
		if (!tidied) {
			segment_soil(segment);
			return false;
		}
	}
	return true;
}
