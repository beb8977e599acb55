#include "nfs/shape.h"

#include <arpa/inet.h>
#include <string.h>

#include "nfs/acl.h"
#include "nfs/wire.h"

#define WCC_ATTR_SIZE 24
#define MAX_ARRAY 256

struct cursor {
	const char *at;
	size_t left;
};

static bool
skip(struct cursor *cursor, size_t size)
{
	if (cursor->left < size)
		return false;
	cursor->at += size;
	cursor->left -= size;
	return true;
}

static bool
word(struct cursor *cursor, uint32_t most, uint32_t *value)
{
	if (!skip(cursor, sizeof(*value)))
		return false;
	memcpy(value, cursor->at - sizeof(*value), sizeof(*value));
	*value = ntohl(*value);
	return *value <= most;
}

static bool
optional(struct cursor *cursor, size_t size)
{
	uint32_t present;

	return word(cursor, TRUE, &present) && (!present || skip(cursor, size));
}

static bool
opaque(struct cursor *cursor, uint32_t most)
{
	uint32_t size;

	return word(cursor, most, &size) && skip(cursor, WIRE_PADDED(size));
}

static bool
optional_handle(struct cursor *cursor)
{
	uint32_t present;

	return word(cursor, TRUE, &present) && (!present || opaque(cursor, NFS3_FHSIZE));
}

/* The codecs hold strings as C strings, where a NUL would turn one name into another. */
static bool
string(struct cursor *cursor)
{
	uint32_t size;

	return word(cursor, WIRE_MAX_STRING, &size) && skip(cursor, WIRE_PADDED(size)) &&
	       memchr(cursor->at - WIRE_PADDED(size), '\0', size) == NULL;
}

static bool
sattr(struct cursor *cursor)
{
	static const size_t mode_uid_gid_size[] = { 4, 4, 4, 8 };
	uint32_t how;

	for (size_t i = 0; i < 4; i++)
		if (!optional(cursor, mode_uid_gid_size[i]))
			return false;
	for (int times = 0; times < 2; times++)
		if (!word(cursor, SET_TO_CLIENT_TIME, &how) ||
		    (how == SET_TO_CLIENT_TIME && !skip(cursor, 8)))
			return false;
	return true;
}

static bool
createhow(struct cursor *cursor)
{
	uint32_t mode;

	if (!word(cursor, EXCLUSIVE, &mode))
		return false;
	return mode == EXCLUSIVE ? skip(cursor, NFS3_CREATEVERFSIZE) : sattr(cursor);
}

static bool
mknoddata(struct cursor *cursor)
{
	uint32_t type;

	if (!word(cursor, NF3FIFO, &type))
		return false;
	if (type == NF3CHR || type == NF3BLK)
		return sattr(cursor) && skip(cursor, 8);
	return (type != NF3SOCK && type != NF3FIFO) || sattr(cursor);
}

static bool
dirlist(struct cursor *cursor, bool plus)
{
	uint32_t more;

	while (word(cursor, TRUE, &more)) {
		if (!more)
			return skip(cursor, 4);
		if (!skip(cursor, 8) || !string(cursor) || !skip(cursor, 8))
			return false;
		if (plus && (!optional(cursor, FATTR_SIZE) || !optional_handle(cursor)))
			return false;
	}
	return false;
}

static bool
export_nodes(struct cursor *cursor)
{
	bool in_groups = false;
	uint32_t more;

	while (word(cursor, TRUE, &more)) {
		if (!more && !in_groups)
			return true;
		if (more && !string(cursor))
			return false;
		in_groups = more;
	}
	return false;
}

/* NFS-Ganesha makes room for the count, and then reads the array whatever its length. */
static bool
acl_list(struct cursor *cursor)
{
	uint32_t count, length;

	return word(cursor, ACL_MAX_ENTRIES, &count) && word(cursor, count, &length) &&
	       skip(cursor, (size_t)length * ACL_ENTRY_SIZE);
}

static bool
test_reply(struct cursor *cursor)
{
	uint32_t status;

	return word(cursor, UINT32_MAX, &status) &&
	       (status != NLM4_DENIED ||
		(skip(cursor, 8) && opaque(cursor, WIRE_MAX_NETOBJ) && skip(cursor, 16)));
}

static bool
field(struct cursor *cursor, char letter)
{
	uint32_t value;

	switch (letter) {
	case '4':
		return skip(cursor, 4);
	case '8':
		return skip(cursor, 8);
	case 's':
		return string(cursor);
	case 'd':
		return opaque(cursor, WIRE_MAX_DATA);
	case 't':
		return word(cursor, FILE_SYNC, &value);
	case 'h':
		return opaque(cursor, NFS3_FHSIZE);
	case 'H':
		return optional_handle(cursor);
	case 'F':
		return skip(cursor, FATTR_SIZE);
	case 'a':
		return optional(cursor, FATTR_SIZE);
	case 'A':
		return cursor->left == 0 || optional(cursor, FATTR_SIZE);
	case 'L':
		return acl_list(cursor);
	case 'n':
		return opaque(cursor, WIRE_MAX_NETOBJ);
	case 'T':
		return test_reply(cursor);
	case 'w':
		return optional(cursor, WCC_ATTR_SIZE) && optional(cursor, FATTR_SIZE);
	case 'S':
		return sattr(cursor);
	case 'g':
		return optional(cursor, 8);
	case 'c':
		return createhow(cursor);
	case 'm':
		return mknoddata(cursor);
	case 'x':
		return export_nodes(cursor);
	case 'e':
		return dirlist(cursor, false);
	case 'E':
		return dirlist(cursor, true);
	default:
		assert(letter == 'v');
		return word(cursor, MAX_ARRAY, &value) && skip(cursor, value * sizeof(value));
	}
}

bool
shape_check(const char *shape, const char *data, size_t *size)
{
	struct cursor cursor = { data, *size };

	for (; *shape != '\0'; shape++)
		if (!field(&cursor, *shape))
			return false;
	*size -= cursor.left;
	return true;
}
