/*
 * Codecs and helpers for NFSACL version 3. Any thread may call them.
 *
 * An object has two lists, its access ACL and its default ACL. We keep both in wire form, because
 * libnfs's codecs copy them and drop the attributes that come with an error. A list is the ACL's
 * count followed by an array of entries; the array is empty if the caller asked only for the count.
 * An entry is three words: type, id and permissions.
 */
#ifndef NFS_ACL_H
#define NFS_ACL_H

#include <stdbool.h>

#include "nfs/wire.h"

/* Each of these masks selects one whole list, that is, its count and its entries. */
#define ACL_MASK_ACCESS (NFSACL_MASK_ACL_ENTRY | NFSACL_MASK_ACL_COUNT)
#define ACL_MASK_DEFAULT (NFSACL_MASK_ACL_DEFAULT_ENTRY | NFSACL_MASK_ACL_DEFAULT_COUNT)

#define ACL_PROCEDURES 3

/* This is NFS-Ganesha's limit for one list. Linux stops at 1,024 entries. */
#define ACL_MAX_ENTRIES 4096U

#define ACL_ENTRY_SIZE 12U
#define ACL_LIST_SIZE(entries) (8U + ACL_ENTRY_SIZE * (size_t)(entries))
#define ACL_LISTS_MAX (2 * ACL_LIST_SIZE(ACL_MAX_ENTRIES))

/* An acl_lists points to both lists in wire form, after shape_check() has accepted them. */
struct acl_lists {
	char *data;
	uint32_t size;
};

struct setacl_args {
	nfs_fh3 object;
	uint32_t mask;
	struct acl_lists lists;
};

/* These are the results of GETACL and SETACL. Only a successful GETACL has `mask` and `lists`. */
struct acl_results {
	nfsstat3 status;
	post_op_attr attributes;
	uint32_t mask;
	struct acl_lists lists;
};

uint32_t zdr_setacl_args(ZDR *zdr, struct setacl_args *args);
uint32_t zdr_setacl_results(ZDR *zdr, struct acl_results *results);

/* When encoding, this omits the lists. reply_encode() sends them without a copy. */
uint32_t zdr_getacl_results(ZDR *zdr, struct acl_results *results);

/*
 * Copies the lists that `mask` selects into `to`, and writes an empty list for any other. `to` must
 * have space for lists.size bytes.
 */
struct acl_lists acl_select(struct acl_lists lists, uint32_t mask, char *to);

/* Returns true if the lists that `mask` selects are the same in `a` and `b`. */
bool acl_equal(struct acl_lists a, struct acl_lists b, uint32_t mask);

/*
 * XORs the ids in the entries for the owner and the owning group with `uid` and `gid`. Those
 * entries repeat the object's ids, so afterwards equal ACLs of different owners have equal bytes. A
 * second call restores the ids.
 */
void acl_xor_owners(struct acl_lists lists, uint32_t uid, uint32_t gid);

#endif
