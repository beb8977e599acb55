#include "proxy/blocks/large_file.h"

#include <stdlib.h>

#include "proxy/base/memory.h"

struct disk_bytes {
	const struct shelf *shelf;
	uint64_t bytes;
};

struct large_file *
large_file_new(struct file *file)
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
large_file_add_disk_only(struct large_file *large, const struct shelf *shelf, uint64_t bytes)
{
	uint32_t at = 0;

	while (at < large->disk_count && large->disk_only[at].shelf != shelf)
		at++;
	if (at == large->disk_count) {
		large->disk_only = must(reallocarray(large->disk_only, ++large->disk_count,
						     sizeof(struct disk_bytes)));
		large->disk_only[at] = (struct disk_bytes){ shelf, 0 };
	}
	large->disk_only[at].bytes += bytes;
}

uint64_t
large_file_readable_bytes(const struct large_file *large)
{
	uint64_t bytes = large->held[TIER_ANY];

	for (uint32_t i = 0; i < large->disk_count; i++)
		if (!large->disk_only[i].shelf->readable)
			bytes -= large->disk_only[i].bytes;
	return bytes;
}
