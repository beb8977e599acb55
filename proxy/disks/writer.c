#include "proxy/disks/writer.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/base/descriptors.h"
#include "proxy/base/memory.h"
#include "proxy/disks/catalog.h"
#include "proxy/disks/files.h"

#define STAGING_SIZE (BLOCK_SIZE + BLOCK_SIZE / 4)
#define MAX_STAGED 256

struct staged {
	struct index_entry entry;
	struct provenance from;
	struct order *order;
};

struct writer {
	struct segment *segment; /* or NULL */
	int data, index;

	/* It begins with the segment's last page, which is written again so that no gap is left. */
	char *staging;
	size_t filled;
	struct staged staged[MAX_STAGED];
	size_t count;
};

struct writer *
writer_new(void)
{
	struct writer *writer = NEW(struct writer);

	writer->staging = must(aligned_alloc(SEGMENT_PAGE, STAGING_SIZE));
	return writer;
}

void
writer_free(struct writer *writer)
{
	free(writer->staging);
	free(writer);
}

uint64_t
writer_growth(uint32_t data_size)
{
	return segment_footprint(record_size(data_size), SEGMENT_ENTRY_SIZE);
}

const struct segment *
writer_segment(const struct disk *disk)
{
	return disk->writer->segment;
}

void
writer_close_segment(struct disk *disk)
{
	struct writer *writer = disk->writer;

	assert(writer->count == 0);
	if (writer->segment == NULL)
		return;
	close(writer->data);
	close(writer->index);
	if (writer->segment->live == 0)
		segment_soil(writer->segment);
	writer->segment = NULL;
	writer->filled = 0;
}

static bool
open_segment(struct disk *disk)
{
	struct writer *writer = disk->writer;
	int flags = O_WRONLY | O_CREAT | O_TRUNC, error;
	char name[SEGMENT_NAME_SIZE];

	if ((writer->data = files_open_data(disk, disk->next_number, flags)) >= 0 &&
	    (writer->index = files_open_index(disk, disk->next_number, flags)) >= 0) {
		writer->segment = catalog_add(disk, disk->next_number++);
		return true;
	}
	error = errno;
	if (writer->data >= 0)
		close(writer->data);
	unlinkat(disk->folder, segment_name(name, disk->next_number, "data"), 0);
	/* A name that cannot be used is not tried again. */
	disk->next_number += !fd_shortage_check_errno(error);
	return disk_fail(disk, "make a file", error);
}

/* The data goes first, so that after a kill no entry points to nothing. */
static int
write_staged(struct disk *disk)
{
	struct writer *writer = disk->writer;
	const struct segment *segment = writer->segment;
	char entries[MAX_STAGED * SEGMENT_ENTRY_SIZE];
	size_t size = page_ceiling(writer->filled);
	int error;

	assert(segment != NULL);
	memset(writer->staging + writer->filled, 0, size - writer->filled);
	error = files_write_data(disk, writer->data, writer->staging, size,
				 segment->size - writer->filled);
	if (error != 0)
		return error;
	disk->written_bytes += size;
	for (size_t i = 0; i < writer->count; i++)
		index_entry_encode(entries + i * SEGMENT_ENTRY_SIZE, segment->number,
				   &writer->staged[i].entry);
	return files_write(writer->index, entries, writer->count * SEGMENT_ENTRY_SIZE,
			   (segment->entries - writer->count) * SEGMENT_ENTRY_SIZE);
}

bool
writer_flush(struct disk *disk)
{
	struct writer *writer = disk->writer;
	size_t whole = page_floor(writer->filled);
	moment now;
	int error;

	if (writer->count == 0)
		return true;
	disk_beat(disk);
	error = write_staged(disk);
	now = moment_now();
	for (const struct staged *staged = writer->staged; staged < writer->staged + writer->count;
	     staged++) {
		if (error == 0)
			records_place(disk->all->index, &staged->entry, writer->segment,
				      staged->from, now);
		if (staged->order != NULL)
			disk_end_order(disk, staged->order, error == 0);
	}
	writer->count = 0;
	writer->filled -= whole;
	memmove(writer->staging, writer->staging + whole, writer->filled);
	if (error == 0)
		return true;
	writer_close_segment(disk);
	return disk_fail(disk, "write to it", error);
}

static bool
make_way(struct disk *disk, uint32_t size)
{
	struct writer *writer = disk->writer;
	const struct segment *segment = writer->segment;
	bool ends =
		segment != NULL &&
		(segment->entries == SEGMENT_MAX_ENTRIES ||
		 segment->size + size + segment->entries * SEGMENT_ENTRY_SIZE > disk->segment_size);

	if ((ends || writer->count == MAX_STAGED || writer->filled + size > STAGING_SIZE) &&
	    !writer_flush(disk))
		return false;
	if (ends)
		writer_close_segment(disk);
	return writer->segment != NULL || open_segment(disk);
}

bool
writer_append(struct disk *disk, struct index_entry entry, const char *data, struct provenance from,
	      struct order *order)
{
	struct writer *writer = disk->writer;
	uint32_t size = record_size(entry.range.size);
	struct segment *segment;

	if (!make_way(disk, size)) {
		if (order != NULL)
			disk_end_order(disk, order, false);
		return false;
	}
	segment = writer->segment;
	assert(segment != NULL);
	entry.position = segment->size;
	record_encode(writer->staging + writer->filled, entry.range, data);
	writer->filled += size;
	writer->staged[writer->count++] = (struct staged){ entry, from, order };
	segment->size += size;
	segment->entries++;
	catalog_resize(disk, segment,
		       segment_footprint(segment->size, segment->entries * SEGMENT_ENTRY_SIZE));
	return true;
}
