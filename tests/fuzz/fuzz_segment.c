/*
 * This fuzz target loads its input as a segment, which must always succeed. Each read from the
 * segment must either fail, or return bytes of the data file that match their checksums. An input
 * is a byte of flags, a byte with the number of entries, the entries, and then the data file.
 */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/blocks/disk_files.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/disk_segments.h"
#include "proxy/blocks/read_plan.h"
#include "proxy/lib/memory.h"

/* These flags make the target compute the checksums, which no fuzzer would find by itself. */
#define CHECKSUM_ENTRIES 1
#define CHECKSUM_RECORDS 2

/* These values match the seeds of the corpus. */
#define EXPORT_ID 0x81020304
#define NUMBER 0

/* The memory limit is so small that a long index does not fit. */
#define MEMORY 8192

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct segment_input {
	char *entries, *data;
	size_t count, size;
};

static char cache_dir[PATH_MAX];
static struct disks disks;
static struct disk *disk;

static void
remove_cache_dir(void)
{
	char name[SEGMENT_NAME_SIZE];
	int parent = open(cache_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	unlinkat(disk->dir_fd, segment_name(name, NUMBER, "data"), 0);
	unlinkat(disk->dir_fd, segment_name(name, NUMBER, "index"), 0);
	unlinkat(disk->dir_fd, "format", 0);
	unlinkat(parent, "blocks", AT_REMOVEDIR);
	close(parent);
	rmdir(cache_dir);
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

	snprintf(cache_dir, sizeof(cache_dir), "%s/nfsplus-fuzz.XXXXXX",
		 parent != NULL ? parent : "/tmp");
	disks.index = index_new(MEMORY, NULL);
	disks.labels = label_table_new(&config, &export, disks.index);
	disk = disk_new(&disks, must(mkdtemp(cache_dir)));
	disk->writer = disk_writer_new();
	if (!disk_files_open_dir(disk, &is_new))
		abort();
	disk->direct = false;
	atexit(remove_cache_dir);
}

static bool
decode(struct segment_input input, size_t i, struct segment_entry *entry)
{
	return segment_entry_decode(input.entries + i * SEGMENT_ENTRY_SIZE, NUMBER, entry);
}

static void
add_checksums(struct segment_input input, unsigned flags)
{
	for (size_t i = 0; i < input.count; i++) {
		struct segment_entry entry;
		char *data;

		if (!decode(input, i, &entry) && (flags & CHECKSUM_ENTRIES) != 0)
			segment_entry_encode(input.entries + i * SEGMENT_ENTRY_SIZE, NUMBER,
					     &entry);
		if ((flags & CHECKSUM_RECORDS) == 0 || !decode(input, i, &entry) ||
		    entry.position + segment_record_size(entry.range.size) > input.size)
			continue;
		data = memcpy(must(malloc(entry.range.size)), input.data + entry.position,
			      entry.range.size);
		segment_record_encode(input.data + entry.position, entry.range, data);
		free(data);
	}
}

static void
save(int fd, const char *bytes, size_t size)
{
	if (disk_files_write(fd, bytes, size, 0) != 0 || ftruncate(fd, (off_t)size) != 0)
		abort();
	close(fd);
}

static void
check_piece(struct segment_input input, const struct read_piece *piece)
{
	struct cache_range range = piece->location.range;
	uint32_t from = (uint32_t)(piece->offset - range.offset);
	struct buffer *buffer = must(buffer_new(disk_read_buffer_size(from, piece->size)));
	const char *record = input.data + piece->location.position;
	char *data;
	int error = disk_read_sync(&piece->location, from, piece->size, buffer, &data);
	bool intact = true;

	assert(piece->location.position + segment_record_size(range.size) <= input.size);
	for (size_t chunk = from / SEGMENT_CHUNK; chunk * SEGMENT_CHUNK < from + piece->size;
	     chunk++)
		intact &= segment_record_check(range, (uint32_t)chunk * SEGMENT_CHUNK, 1,
					       record + chunk * SEGMENT_CHUNK,
					       record + range.size + chunk * SEGMENT_SUM_SIZE);
	assert(intact ? error == 0 && memcmp(data, record + from, piece->size) == 0
		      : error == EBADMSG);
	buffer_release(buffer);
}

static void
read_range(struct segment_input input, struct cache_range range)
{
	struct read_plan plan;

	read_plan_make(disks.index, range, &(struct file_label){ .digest = PATH_DIGEST_UNKNOWN }, 0,
		       &plan);
	for (unsigned i = 0; i < plan.count; i++)
		check_piece(input, &plan.pieces[i]);
	read_plan_clear(&plan);
}

static void
load_and_read(struct segment_input input)
{
	if (!disk_segments_load(disk))
		abort();
	assert(disks.index->bytes <= MEMORY);
	for (size_t i = 0; i < input.count; i++) {
		struct segment_entry entry;
		struct cache_range last;

		if (!decode(input, i, &entry))
			continue;
		last = range_in_block(entry.range, range_end(entry.range) - 1,
				      range_end(entry.range));
		read_range(input, last);
		read_range(input, entry.range);
	}
	if (!disk_segments_sync(disk))
		abort();
	disk_segments_unload(disk);
	assert(disks.index->bytes == 0 && disks.index->cached[TIER_ANY] == 0 && disks.used == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct segment_input input;

	if (size < 2)
		return 0;
	if (disk == NULL)
		open_disk();
	input.entries = memcpy(must(malloc(size)), data + 2, size - 2);
	input.count = MIN(data[1], (size - 2) / SEGMENT_ENTRY_SIZE);
	input.data = input.entries + input.count * SEGMENT_ENTRY_SIZE;
	input.size = size - 2 - input.count * SEGMENT_ENTRY_SIZE;
	add_checksums(input, data[0]);
	save(disk_files_open_index(disk, NUMBER, O_WRONLY | O_CREAT), input.entries,
	     input.count * SEGMENT_ENTRY_SIZE);
	save(disk_files_open_data(disk, NUMBER, O_WRONLY | O_CREAT), input.data, input.size);
	load_and_read(input);
	free(input.entries);
	return 0;
}
