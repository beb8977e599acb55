#include "nfs/shape.h"

#include <string.h>

#include "nfs/acl.h"
#include "nfs/byteorder.h"
#include "nfs/wire.h"

#define WCC_ATTR_SIZE 24
#define MAX_ARRAY 256

struct shape_cursor {
	const char *at;
	size_t left;
};

static bool
skip(struct shape_cursor *cursor, size_t size)
{
	if (cursor->left < size)
		return false;
	cursor->at += size;
	cursor->left -= size;
	return true;
}

/* Reads a word into *value. Returns false if it is missing or above `max`. */
static bool
read_word(struct shape_cursor *cursor, uint32_t max, uint32_t *value)
{
	if (!skip(cursor, sizeof(*value)))
		return false;
	*value = get_be32(cursor->at - sizeof(*value));
	return *value <= max;
}

static bool
check_optional(struct shape_cursor *cursor, size_t size)
{
	uint32_t present;

	return read_word(cursor, TRUE, &present) && (!present || skip(cursor, size));
}

static bool
check_opaque(struct shape_cursor *cursor, uint32_t max)
{
	uint32_t size;

	return read_word(cursor, max, &size) && skip(cursor, WIRE_PADDED(size));
}

static bool
check_optional_handle(struct shape_cursor *cursor)
{
	uint32_t present;

	return read_word(cursor, TRUE, &present) && (!present || check_opaque(cursor, NFS3_FHSIZE));
}

/* The codecs return C strings, so an embedded NUL would turn one name into another. */
static bool
check_string(struct shape_cursor *cursor)
{
	uint32_t size;

	return read_word(cursor, WIRE_MAX_STRING, &size) && skip(cursor, WIRE_PADDED(size)) &&
	       memchr(cursor->at - WIRE_PADDED(size), '\0', size) == NULL;
}

static bool
check_sattr(struct shape_cursor *cursor)
{
	static const size_t mode_uid_gid_size[] = { 4, 4, 4, 8 };
	uint32_t how;

	for (size_t i = 0; i < 4; i++)
		if (!check_optional(cursor, mode_uid_gid_size[i]))
			return false;
	for (int times = 0; times < 2; times++)
		if (!read_word(cursor, SET_TO_CLIENT_TIME, &how) ||
		    (how == SET_TO_CLIENT_TIME && !skip(cursor, 8)))
			return false;
	return true;
}

static bool
check_createhow(struct shape_cursor *cursor)
{
	uint32_t mode;

	if (!read_word(cursor, EXCLUSIVE, &mode))
		return false;
	return mode == EXCLUSIVE ? skip(cursor, NFS3_CREATEVERFSIZE) : check_sattr(cursor);
}

static bool
check_mknoddata(struct shape_cursor *cursor)
{
	uint32_t type;

	if (!read_word(cursor, NF3FIFO, &type))
		return false;
	if (type == NF3CHR || type == NF3BLK)
		return check_sattr(cursor) && skip(cursor, 8);
	return (type != NF3SOCK && type != NF3FIFO) || check_sattr(cursor);
}

static bool
check_dirlist(struct shape_cursor *cursor, bool plus)
{
	uint32_t more;

	while (read_word(cursor, TRUE, &more)) {
		if (!more)
			return skip(cursor, 4);
		if (!skip(cursor, 8) || !check_string(cursor) || !skip(cursor, 8))
			return false;
		if (plus && (!check_optional(cursor, FATTR_SIZE) || !check_optional_handle(cursor)))
			return false;
	}
	return false;
}

/* Each export in the list is followed by a nested list of the groups that may mount it. */
static bool
check_exports(struct shape_cursor *cursor)
{
	bool in_groups = false;
	uint32_t more;

	while (read_word(cursor, TRUE, &more)) {
		if (!more && !in_groups)
			return true;
		if (more && !check_string(cursor))
			return false;
		in_groups = more;
	}
	return false;
}

/*
 * The array must not be longer than the count. NFS-Ganesha allocates for the count, and then reads
 * the array whatever its length.
 */
static bool
check_acl_list(struct shape_cursor *cursor)
{
	uint32_t count, length;

	return read_word(cursor, ACL_MAX_ENTRIES, &count) && read_word(cursor, count, &length) &&
	       skip(cursor, (size_t)length * ACL_ENTRY_SIZE);
}

static bool
check_nlm_testrply(struct shape_cursor *cursor)
{
	uint32_t status;

	return read_word(cursor, UINT32_MAX, &status) &&
	       (status != NLM4_DENIED ||
		(skip(cursor, 8) && check_opaque(cursor, WIRE_MAX_NETOBJ) && skip(cursor, 16)));
}

static bool
check_field(struct shape_cursor *cursor, char letter)
{
	uint32_t value;

	switch (letter) {
	case '4':
		return skip(cursor, 4);
	case '8':
		return skip(cursor, 8);
	case 's':
		return check_string(cursor);
	case 'd':
		return check_opaque(cursor, WIRE_MAX_DATA);
	case 't':
		return read_word(cursor, FILE_SYNC, &value);
	case 'h':
		return check_opaque(cursor, NFS3_FHSIZE);
	case 'H':
		return check_optional_handle(cursor);
	case 'F':
		return skip(cursor, FATTR_SIZE);
	case 'a':
		return check_optional(cursor, FATTR_SIZE);
	case 'A':
		return cursor->left == 0 || check_optional(cursor, FATTR_SIZE);
	case 'L':
		return check_acl_list(cursor);
	case 'n':
		return check_opaque(cursor, WIRE_MAX_NETOBJ);
	case 'T':
		return check_nlm_testrply(cursor);
	case 'w':
		return check_optional(cursor, WCC_ATTR_SIZE) && check_optional(cursor, FATTR_SIZE);
	case 'S':
		return check_sattr(cursor);
	case 'g':
		return check_optional(cursor, 8);
	case 'c':
		return check_createhow(cursor);
	case 'm':
		return check_mknoddata(cursor);
	case 'x':
		return check_exports(cursor);
	case 'e':
		return check_dirlist(cursor, false);
	case 'E':
		return check_dirlist(cursor, true);
	default:
		assert(letter == 'v');
		return read_word(cursor, MAX_ARRAY, &value) && skip(cursor, value * sizeof(value));
	}
}

bool
shape_check(const char *shape, const char *data, size_t *size)
{
	struct shape_cursor cursor = { data, *size };

	for (; *shape != '\0'; shape++)
		if (!check_field(&cursor, *shape))
			return false;
	*size -= cursor.left;
	return true;
}
