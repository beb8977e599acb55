#include "proxy/blocks/large_file.h"

#include <stdlib.h>

#include "proxy/lib/memory.h"

struct large_file_disk {
	const struct disk_flags *disk;
	uint64_t bytes;
};

struct large_file *
large_file_new(struct cached_file *file)
{
	struct large_file *large = NEW(struct large_file);

	large->file = file;
	return large;
}

void
large_file_free(struct large_file *large)
{
	free(large->disk_only);
	free(large);
}

void
add_disk_only_bytes(struct large_file *large, const struct disk_flags *flags, uint64_t bytes)
{
	uint32_t at = 0;

	while (at < large->disk_count && large->disk_only[at].disk != flags)
		at++;
	if (at == large->disk_count) {
		large->disk_only = must(reallocarray(large->disk_only, ++large->disk_count,
						     sizeof(struct large_file_disk)));
		large->disk_only[at] = (struct large_file_disk){ flags, 0 };
	}
	large->disk_only[at].bytes += bytes;
}

uint64_t
large_file_readable_bytes(const struct large_file *large)
{
	uint64_t bytes = large->cached[TIER_ANY];

	for (uint32_t i = 0; i < large->disk_count; i++)
		if (!large->disk_only[i].disk->readable)
			bytes -= large->disk_only[i].bytes;
	return bytes;
}
