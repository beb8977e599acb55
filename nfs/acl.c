#include "nfs/acl.h"

#include <string.h>

#include "nfs/byteorder.h"

#define LIST_COUNT 2

static const uint32_t list_masks[LIST_COUNT] = { ACL_MASK_ACCESS, ACL_MASK_DEFAULT };

/* The lists fill the rest of the message, which shape_check() has trimmed to its shape. */
static void
point_at_lists(const ZDR *zdr, struct acl_lists *lists)
{
	*lists = (struct acl_lists){ zdr->buf + zdr->pos, (uint32_t)(zdr->size - zdr->pos) };
}

uint32_t
zdr_setacl_args(ZDR *zdr, struct setacl_args *args)
{
	if (!zdr_nfs_fh3(zdr, &args->object) || !zdr_u_int(zdr, &args->mask))
		return FALSE;
	if (zdr->x_op == ZDR_DECODE) {
		point_at_lists(zdr, &args->lists);
		return TRUE;
	}
	/* zdr_opaque() does not check bounds. */
	return args->lists.size <= (uint32_t)(zdr->size - zdr->pos) &&
	       zdr_opaque(zdr, args->lists.data, args->lists.size);
}

uint32_t
zdr_setacl_results(ZDR *zdr, struct acl_results *results)
{
	if (!zdr_nfsstat3(zdr, &results->status))
		return FALSE;
	/* NFS-Ganesha sends nothing after an error. */
	if (zdr->x_op == ZDR_DECODE && zdr->pos == zdr->size)
		return TRUE;
	return zdr_post_op_attr(zdr, &results->attributes);
}

uint32_t
zdr_getacl_results(ZDR *zdr, struct acl_results *results)
{
	if (!zdr_setacl_results(zdr, results))
		return FALSE;
	if (results->status != NFS3_OK)
		return TRUE;
	if (!zdr_u_int(zdr, &results->mask))
		return FALSE;
	if (zdr->x_op == ZDR_DECODE)
		point_at_lists(zdr, &results->lists);
	return TRUE;
}

/* Returns the access ACL for index 0 and the default ACL for index 1. */
static struct iovec
get_list(struct acl_lists lists, unsigned index)
{
	size_t first = ACL_LIST_SIZE(get_be32(lists.data + 4));

	return index == 0 ? (struct iovec){ lists.data, first }
			  : (struct iovec){ lists.data + first, lists.size - first };
}

struct acl_lists
acl_select(struct acl_lists lists, uint32_t mask, char *to)
{
	static char empty[ACL_LIST_SIZE(0)];
	size_t size = 0;

	for (unsigned i = 0; i < LIST_COUNT; i++) {
		struct iovec list = (mask & list_masks[i]) != 0
					    ? get_list(lists, i)
					    : (struct iovec){ empty, sizeof(empty) };

		memcpy(to + size, list.iov_base, list.iov_len);
		size += list.iov_len;
	}
	return (struct acl_lists){ to, (uint32_t)size };
}

bool
acl_equal(struct acl_lists a, struct acl_lists b, uint32_t mask)
{
	for (unsigned i = 0; i < LIST_COUNT; i++) {
		struct iovec x = get_list(a, i), y = get_list(b, i);

		if ((mask & list_masks[i]) != 0 &&
		    (x.iov_len != y.iov_len || memcmp(x.iov_base, y.iov_base, x.iov_len) != 0))
			return false;
	}
	return true;
}

static void
xor_owner(char *entry, uint32_t uid, uint32_t gid)
{
	uint32_t type = get_be32(entry) & ~(uint32_t)NFSACL_TYPE_DEFAULT;
	char *id = entry + 4;

	if (type == NFSACL_TYPE_USER_OBJ)
		put_be32(id, get_be32(id) ^ uid);
	else if (type == NFSACL_TYPE_GROUP_OBJ)
		put_be32(id, get_be32(id) ^ gid);
}

void
acl_xor_owners(struct acl_lists lists, uint32_t uid, uint32_t gid)
{
	for (unsigned i = 0; i < LIST_COUNT; i++) {
		struct iovec list = get_list(lists, i);

		for (size_t at = ACL_LIST_SIZE(0); at < list.iov_len; at += ACL_ENTRY_SIZE)
			xor_owner((char *)list.iov_base + at, uid, gid);
	}
}
