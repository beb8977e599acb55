#include "nfs/shape.h"

#include <arpa/inet.h>
#include <string.h>

#include "nfs/acl.h"
#include "nfs/wire.h"

#define WCC_ATTR_SIZE 24
#define MAX_ARRAY 256

struct shape_cursor {
	const char *at;
	size_t left;
};

static bool
skip(struct shape_cursor *shape_cursor, size_t size)
{
	if (shape_cursor->left < size)
		return false;
	shape_cursor->at += size;
	shape_cursor->left -= size;
	return true;
}

static bool
read_word(struct shape_cursor *shape_cursor, uint32_t max, uint32_t *value)
{
	if (!skip(shape_cursor, sizeof(*value)))
		return false;
	memcpy(value, shape_cursor->at - sizeof(*value), sizeof(*value));
	*value = ntohl(*value);
	return *value <= max;
}

static bool
check_optional(struct shape_cursor *shape_cursor, size_t size)
{
	uint32_t present;

	return read_word(shape_cursor, TRUE, &present) && (!present || skip(shape_cursor, size));
}

static bool
check_opaque(struct shape_cursor *shape_cursor, uint32_t max)
{
	uint32_t size;

	return read_word(shape_cursor, max, &size) && skip(shape_cursor, WIRE_PADDED(size));
}

static bool
check_optional_handle(struct shape_cursor *shape_cursor)
{
	uint32_t present;

	return read_word(shape_cursor, TRUE, &present) &&
	       (!present || check_opaque(shape_cursor, NFS3_FHSIZE));
}

/* The codecs hold strings as C strings, where a NUL would turn one name into another. */
static bool
check_string(struct shape_cursor *shape_cursor)
{
	uint32_t size;

	return read_word(shape_cursor, WIRE_MAX_STRING, &size) &&
	       skip(shape_cursor, WIRE_PADDED(size)) &&
	       memchr(shape_cursor->at - WIRE_PADDED(size), '\0', size) == NULL;
}

static bool
check_sattr(struct shape_cursor *shape_cursor)
{
	static const size_t mode_uid_gid_size[] = { 4, 4, 4, 8 };
	uint32_t how;

	for (size_t i = 0; i < 4; i++)
		if (!check_optional(shape_cursor, mode_uid_gid_size[i]))
			return false;
	for (int times = 0; times < 2; times++)
		if (!read_word(shape_cursor, SET_TO_CLIENT_TIME, &how) ||
		    (how == SET_TO_CLIENT_TIME && !skip(shape_cursor, 8)))
			return false;
	return true;
}

static bool
check_createhow(struct shape_cursor *shape_cursor)
{
	uint32_t mode;

	if (!read_word(shape_cursor, EXCLUSIVE, &mode))
		return false;
	return mode == EXCLUSIVE ? skip(shape_cursor, NFS3_CREATEVERFSIZE)
				 : check_sattr(shape_cursor);
}

static bool
check_mknoddata(struct shape_cursor *shape_cursor)
{
	uint32_t type;

	if (!read_word(shape_cursor, NF3FIFO, &type))
		return false;
	if (type == NF3CHR || type == NF3BLK)
		return check_sattr(shape_cursor) && skip(shape_cursor, 8);
	return (type != NF3SOCK && type != NF3FIFO) || check_sattr(shape_cursor);
}

static bool
check_dirlist(struct shape_cursor *shape_cursor, bool plus)
{
	uint32_t more;

	while (read_word(shape_cursor, TRUE, &more)) {
		if (!more)
			return skip(shape_cursor, 4);
		if (!skip(shape_cursor, 8) || !check_string(shape_cursor) || !skip(shape_cursor, 8))
			return false;
		if (plus && (!check_optional(shape_cursor, FATTR_SIZE) ||
			     !check_optional_handle(shape_cursor)))
			return false;
	}
	return false;
}

static bool
check_exports(struct shape_cursor *shape_cursor)
{
	bool in_groups = false;
	uint32_t more;

	while (read_word(shape_cursor, TRUE, &more)) {
		if (!more && !in_groups)
			return true;
		if (more && !check_string(shape_cursor))
			return false;
		in_groups = more;
	}
	return false;
}

/* NFS-Ganesha makes room for the count, and then reads the array whatever its length. */
static bool
check_acl_list(struct shape_cursor *shape_cursor)
{
	uint32_t count, length;

	return read_word(shape_cursor, ACL_MAX_ENTRIES, &count) &&
	       read_word(shape_cursor, count, &length) &&
	       skip(shape_cursor, (size_t)length * ACL_ENTRY_SIZE);
}

static bool
check_nlm_testrply(struct shape_cursor *shape_cursor)
{
	uint32_t status;

	return read_word(shape_cursor, UINT32_MAX, &status) &&
	       (status != NLM4_DENIED ||
		(skip(shape_cursor, 8) && check_opaque(shape_cursor, WIRE_MAX_NETOBJ) &&
		 skip(shape_cursor, 16)));
}

static bool
check_field(struct shape_cursor *shape_cursor, char letter)
{
	uint32_t value;

	switch (letter) {
	case '4':
		return skip(shape_cursor, 4);
	case '8':
		return skip(shape_cursor, 8);
	case 's':
		return check_string(shape_cursor);
	case 'd':
		return check_opaque(shape_cursor, WIRE_MAX_DATA);
	case 't':
		return read_word(shape_cursor, FILE_SYNC, &value);
	case 'h':
		return check_opaque(shape_cursor, NFS3_FHSIZE);
	case 'H':
		return check_optional_handle(shape_cursor);
	case 'F':
		return skip(shape_cursor, FATTR_SIZE);
	case 'a':
		return check_optional(shape_cursor, FATTR_SIZE);
	case 'A':
		return shape_cursor->left == 0 || check_optional(shape_cursor, FATTR_SIZE);
	case 'L':
		return check_acl_list(shape_cursor);
	case 'n':
		return check_opaque(shape_cursor, WIRE_MAX_NETOBJ);
	case 'T':
		return check_nlm_testrply(shape_cursor);
	case 'w':
		return check_optional(shape_cursor, WCC_ATTR_SIZE) &&
		       check_optional(shape_cursor, FATTR_SIZE);
	case 'S':
		return check_sattr(shape_cursor);
	case 'g':
		return check_optional(shape_cursor, 8);
	case 'c':
		return check_createhow(shape_cursor);
	case 'm':
		return check_mknoddata(shape_cursor);
	case 'x':
		return check_exports(shape_cursor);
	case 'e':
		return check_dirlist(shape_cursor, false);
	case 'E':
		return check_dirlist(shape_cursor, true);
	default:
		assert(letter == 'v');
		return read_word(shape_cursor, MAX_ARRAY, &value) &&
		       skip(shape_cursor, value * sizeof(value));
	}
}

bool
shape_check(const char *shape, const char *data, size_t *size)
{
	struct shape_cursor shape_cursor = { data, *size };

	for (; *shape != '\0'; shape++)
		if (!check_field(&shape_cursor, *shape))
			return false;
	*size -= shape_cursor.left;
	return true;
}
