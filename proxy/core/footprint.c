#include "proxy/core/footprint.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "nfs/handle.h"
#include "proxy/lib/memory.h"

#define HASH_PAGE_SIZE UINT64_C(4096)

/* Changing a file's data gives it a new mtime, and may clear its set-ID bits. */
#define TOUCHED_BY_DATA (ATTRIBUTE_MTIME | ATTRIBUTE_SETID)

static struct byte_range
write_range(const WRITE3args *write)
{
	return (struct byte_range){ write->offset,
				    write->offset + MIN(write->count, UINT64_MAX - write->offset) };
}

/* Some exports ignore case, so names that differ only in the case of ASCII letters get one hash. */
static uint64_t
hash_folded_name(const diropargs3 *where)
{
	char folded[NAME_MAX];
	size_t size = 0;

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

static void
add_time(struct footprint *footprint, time_how how, enum footprint_attribute attribute)
{
	if (how == SET_TO_CLIENT_TIME)
		footprint->sets |= attribute;
	else if (how == SET_TO_SERVER_TIME)
		footprint->touches |= attribute;
}

static void
add_attributes(struct footprint *footprint, const sattr3 *attributes)
{
	if (attributes->size.set_it) {
		footprint->data =
			(struct byte_range){ attributes->size.set_size3_u.size, UINT64_MAX };
		footprint->touches |= TOUCHED_BY_DATA;
	}
	if (attributes->mode.set_it || attributes->uid.set_it || attributes->gid.set_it)
		footprint->sets |= ATTRIBUTE_PERMISSIONS;
	if (attributes->mode.set_it && (attributes->mode.set_mode3_u.mode & (S_ISUID | S_ISGID)))
		footprint->sets |= ATTRIBUTE_SETID;
	add_time(footprint, attributes->mtime.set_it, ATTRIBUTE_MTIME);
	add_time(footprint, attributes->atime.set_it, ATTRIBUTE_ATIME);
}

struct footprint
footprint_of(const struct call *call)
{
	const diropargs3 *name = call_name((struct call *)call, 0);
	struct footprint footprint = { 0 };

	assert(!call_may_truncate_by_name(call));
	if (name == NULL)
		footprint.file = handle_hash(&call->args.handle) | 1;
	switch (call->proc->id) {
	case NFS3_WRITE:
		footprint.data = write_range(&call->args.write);
		footprint.touches = TOUCHED_BY_DATA;
		break;
	case NFS3_SETATTR:
		add_attributes(&footprint, &call->args.setattr.new_attributes);
		break;
	case PROC_SETACL:
		footprint.sets = ATTRIBUTE_PERMISSIONS;
		break;
	case NFS3_RENAME:
		footprint.removed_name = hash_folded_name(&call->args.rename.from);
		footprint.added_name = hash_folded_name(&call->args.rename.to);
		break;
	case NFS3_REMOVE:
	case NFS3_RMDIR:
		footprint.removed_name = hash_folded_name(&call->args.name);
		break;
	default:
		assert(name != NULL);
		footprint.added_name = hash_folded_name(name);
	}
	footprint.touches |= footprint.sets;
	return footprint;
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
	struct byte_range range = write_range(write), part;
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
	struct byte_range next = write_range(write), part;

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
