/*
 * Any segment loads, and a read from it either fails or returns bytes that lie in its data file
 * under their checksums. An input is a byte of flags, a byte for the number of entries, those, and
 * then the data file.
 */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/base/memory.h"
#include "proxy/blocks/plan.h"
#include "proxy/disks/catalog.h"
#include "proxy/disks/files.h"
#include "proxy/disks/reader.h"
#include "proxy/disks/writer.h"

/* The flags have the checksums made here, as no fuzzer would find them. */
#define SEAL_ENTRIES 1
#define SEAL_RECORDS 2

/* As in the seeds. */
#define EXPORT_ID 0x81020304
#define NUMBER 0

/* So little that a long index does not fit. */
#define MEMORY 8192

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
	char *entries, *data;
	size_t count, size;
};

static char folder[PATH_MAX];
static struct disks disks;
static struct disk *disk;

static void
remove_folder(void)
{
	char name[SEGMENT_NAME_SIZE];
	int parent = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	unlinkat(disk->folder, segment_name(name, NUMBER, "data"), 0);
	unlinkat(disk->folder, segment_name(name, NUMBER, "index"), 0);
	unlinkat(disk->folder, "format", 0);
	unlinkat(parent, "blocks", AT_REMOVEDIR);
	close(parent);
	rmdir(folder);
}

static void
open_disk(void)
{
	static struct config_export export_config = { .name = "/data", .cache = true };
	static struct config_rule rule = { .path = "/data/sets", .cache = true, .quota = 10000 };
	static const struct config config = {
		.exports = &export_config, .export_count = 1, .rules = &rule, .rule_count = 1
	};
	static const struct export export = { .config = &export_config, .id = EXPORT_ID };
	const char *parent = getenv("TMPDIR");
	bool is_new;

	snprintf(folder, sizeof(folder), "%s/nfsplus-fuzz.XXXXXX",
		 parent != NULL ? parent : "/tmp");
	disks.index = index_new(MEMORY, NULL);
	disks.labels = labels_new(&config, &export, disks.index);
	disk = disk_new(&disks, must(mkdtemp(folder)));
	disk->writer = writer_new();
	if (!folder_open(disk, &is_new))
		abort();
	disk->direct = false;
	atexit(remove_folder);
}

static bool
decode(struct input input, size_t i, struct index_entry *entry)
{
	return index_entry_decode(input.entries + i * SEGMENT_ENTRY_SIZE, NUMBER, entry);
}

static void
seal(struct input input, unsigned flags)
{
	for (size_t i = 0; i < input.count; i++) {
		struct index_entry entry;
		char *data;

		if (!decode(input, i, &entry) && (flags & SEAL_ENTRIES) != 0)
			index_entry_encode(input.entries + i * SEGMENT_ENTRY_SIZE, NUMBER, &entry);
		if ((flags & SEAL_RECORDS) == 0 || !decode(input, i, &entry) ||
		    entry.position + record_size(entry.range.size) > input.size)
			continue;
		data = memcpy(must(malloc(entry.range.size)), input.data + entry.position,
			      entry.range.size);
		record_encode(input.data + entry.position, entry.range, data);
		free(data);
	}
}

static void
save(int fd, const char *bytes, size_t size)
{
	if (files_write(fd, bytes, size, 0) != 0 || ftruncate(fd, (off_t)size) != 0)
		abort();
	close(fd);
}

static void
read_piece(struct input input, const struct piece *piece)
{
	struct range range = piece->location.range;
	uint32_t from = (uint32_t)(piece->offset - range.offset);
	struct buffer *buffer = must(buffer_new(reader_room(from, piece->size)));
	const char *record = input.data + piece->location.position;
	char *data;
	int error = reader_read(&piece->location, from, piece->size, buffer, &data);
	bool sound = true;

	assert(piece->location.position + record_size(range.size) <= input.size);
	for (size_t chunk = from / SEGMENT_CHUNK; chunk * SEGMENT_CHUNK < from + piece->size;
	     chunk++)
		sound &= record_check(range, (uint32_t)chunk * SEGMENT_CHUNK, 1,
				      record + chunk * SEGMENT_CHUNK,
				      record + range.size + chunk * SEGMENT_SUM_SIZE);
	assert(sound ? error == 0 && memcmp(data, record + from, piece->size) == 0
		     : error == EBADMSG);
	buffer_release(buffer);
}

static void
read_range(struct input input, struct range range)
{
	struct plan plan;

	plan_make(disks.index, range, &(struct label){ .lineage = PATH_DIGEST_UNKNOWN }, 0, &plan);
	for (unsigned i = 0; i < plan.count; i++)
		read_piece(input, &plan.pieces[i]);
	plan_clear(&plan);
}

static void
load_and_read(struct input input)
{
	static char room[SEGMENT_MAX_ENTRIES * SEGMENT_ENTRY_SIZE];

	if (!catalog_load(disk, room))
		abort();
	assert(disks.index->bytes <= MEMORY);
	for (size_t i = 0; i < input.count; i++) {
		struct index_entry entry;
		struct range last;

		if (!decode(input, i, &entry))
			continue;
		last = range_in_block(entry.range, range_end(entry.range) - 1,
				      range_end(entry.range));
		read_range(input, last);
		read_range(input, entry.range);
	}
	if (!catalog_tidy(disk, room))
		abort();
	catalog_unload(disk);
	assert(disks.index->bytes == 0 && disks.index->held[TIER_ANY] == 0 && disks.used == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input;

	if (size < 2)
		return 0;
	if (disk == NULL)
		open_disk();
	input.entries = memcpy(must(malloc(size)), data + 2, size - 2);
	input.count = MIN(data[1], (size - 2) / SEGMENT_ENTRY_SIZE);
	input.data = input.entries + input.count * SEGMENT_ENTRY_SIZE;
	input.size = size - 2 - input.count * SEGMENT_ENTRY_SIZE;
	seal(input, data[0]);
	save(files_open_index(disk, NUMBER, O_WRONLY | O_CREAT), input.entries,
	     input.count * SEGMENT_ENTRY_SIZE);
	save(files_open_data(disk, NUMBER, O_WRONLY | O_CREAT), input.data, input.size);
	load_and_read(input);
	free(input.entries);
	return 0;
}
