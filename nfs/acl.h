/*
 * The messages of NFSACL version 3. An object's two lists, its access ACL and its default ACL, stay
 * in wire form: libnfs's codecs copy them, and drop the attributes that come with an error.
 * Any thread.
 *
 * A list is the ACL's count, and then an array of its entries, which is empty if only the count was
 * asked for. An entry is three words: its type, an id and permissions.
 */
#ifndef NFS_ACL_H
#define NFS_ACL_H

#include <stdbool.h>

#include "nfs/wire.h"

/* The parts of a mask that stand for one whole list. */
#define ACL_MASK_ACCESS (NFSACL_MASK_ACL_ENTRY | NFSACL_MASK_ACL_COUNT)
#define ACL_MASK_DEFAULT (NFSACL_MASK_ACL_DEFAULT_ENTRY | NFSACL_MASK_ACL_DEFAULT_COUNT)

#define ACL_PROCEDURES 3

/* Of a list. Linux stops at 1,024, and NFS-Ganesha here. */
#define ACL_MAX_ENTRIES 4096U

#define ACL_ENTRY_SIZE 12U
#define ACL_LIST_SIZE(entries) (8U + ACL_ENTRY_SIZE * (size_t)(entries))
#define ACL_LISTS_MAX (2 * ACL_LIST_SIZE(ACL_MAX_ENTRIES))

/* Both lists, of checked shape. */
struct acl_lists {
	char *data;
	uint32_t size;
};

struct setacl_args {
	nfs_fh3 object;
	uint32_t mask;
	struct acl_lists lists;
};

/* SETACL's end with the attributes, and so do those of a GETACL that failed. */
struct acl_results {
	nfsstat3 status;
	post_op_attr attributes;
	uint32_t mask;
	struct acl_lists lists;
};

uint32_t zdr_setacl_args(ZDR *zdr, struct setacl_args *args);
uint32_t zdr_setacl_results(ZDR *zdr, struct acl_results *results);

/* Encoding leaves the lists out: they are sent from where they lie. */
uint32_t zdr_getacl_results(ZDR *zdr, struct acl_results *results);

/*
 * Copies the whole lists that a mask names, and leaves any other empty. `to` has room for the size
 * of the original.
 */
struct acl_lists acl_select(struct acl_lists lists, uint32_t mask, char *to);

/* Whether the whole lists that a mask names are the same in both. */
bool acl_equal(struct acl_lists a, struct acl_lists b, uint32_t mask);

/*
 * The entries for the owner and the owning group repeat their ids. This XORs those with the
 * object's, so that equal ACLs of different owners are equal bytes. A second call undoes it.
 */
void acl_xor_owners(struct acl_lists lists, uint32_t uid, uint32_t gid);

#endif
