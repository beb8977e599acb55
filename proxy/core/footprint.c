#include "proxy/core/footprint.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "nfs/handle.h"
#include "proxy/lib/memory.h"

#define HASH_PAGE_SIZE UINT64_C(4096)

uint64_t
footprint_hash_name(const diropargs3 *where)
{
	char folded[NAME_MAX];
	size_t size = 0;

	if (where == NULL)
		return 0;
	for (const char *c = where->name; *c != '\0' && size < sizeof(folded); c++)
		folded[size++] = (char)tolower((unsigned char)*c);
	return XXH3_64bits_withSeed(folded, size, handle_hash(&where->dir)) | 1;
}

uint64_t
footprint_hash_exact_name(const struct call *call)
{
	const diropargs3 *where = call_name((struct call *)call, 0);

	return XXH3_64bits_withSeed(where->name, strlen(where->name), handle_hash(&where->dir)) | 1;
}

struct footprint
footprint_of(const struct call *call)
{
	struct changes changes = changes_of(call);

	assert(changes.kind != CHANGE_NONE && !changes.may_truncate);
	return (struct footprint){
		.file = changes.kind == CHANGE_OBJECT ? handle_hash(&call->args.handle) | 1 : 0,
		.data = changes.data,
		.sets = changes.sets,
		.touches = changes.touches,
		.added_name = footprint_hash_name(changes.added_name),
		.removed_name = footprint_hash_name(changes.removed_name),
	};
}

bool
footprint_data_conflict(const struct footprint *late, const struct footprint *next)
{
	return late->file == next->file && byte_ranges_overlap(late->data, next->data);
}

bool
footprint_attribute_conflict(const struct footprint *late, const struct footprint *next)
{
	return late->file == next->file &&
	       ((late->sets & next->touches) != 0 || (late->touches & next->sets) != 0);
}

/*
 * A late REMOVE, RMDIR or RENAME fails harmlessly as long as the name that it removed stays free. A
 * late call that only adds a name changes nothing as long as that name exists.
 */
bool
footprint_name_conflict(const struct footprint *late, const struct footprint *next)
{
	if (late->removed_name != 0)
		return late->removed_name == next->added_name;
	return late->added_name != 0 && late->added_name == next->removed_name;
}

/* Returns the part of `range` that lies in the same page as `offset`. */
static struct byte_range
part_in_page(struct byte_range range, uint64_t offset)
{
	uint64_t page = offset - offset % HASH_PAGE_SIZE;

	return (struct byte_range){ MAX(range.first, page),
				    page + MIN(range.end - page, HASH_PAGE_SIZE) };
}

static uint64_t
hash_part(const WRITE3args *write, struct byte_range part)
{
	return XXH3_64bits(write->data.data_val + (part.first - write->offset),
			   part.end - part.first);
}

uint64_t *
footprint_hash_pages(const WRITE3args *write)
{
	struct byte_range range = byte_range_of_write(write), part;
	uint64_t *hashes = must(calloc(write->count / HASH_PAGE_SIZE + 2, sizeof(*hashes)));
	size_t count = 0;

	for (uint64_t offset = range.first; offset < range.end; offset = part.end) {
		part = part_in_page(range, offset);
		hashes[count++] = hash_part(write, part);
	}
	return hashes;
}

bool
footprint_same_bytes(struct byte_range range, const uint64_t *page_hashes, const WRITE3args *write)
{
	struct byte_range next = byte_range_of_write(write), part;

	for (uint64_t offset = MAX(range.first, next.first); offset < MIN(range.end, next.end);
	     offset = part.end) {
		part = part_in_page(range, offset);
		if (part.first < next.first || part.end > next.end ||
		    hash_part(write, part) !=
			    page_hashes[offset / HASH_PAGE_SIZE - range.first / HASH_PAGE_SIZE])
			return false;
	}
	return true;
}
