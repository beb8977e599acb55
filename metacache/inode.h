/*
 * What is cached of one object. A plain file that one user reads takes nothing but its node, and
 * every byte of that counts ten million times. The caller holds the lock of the node's shard.
 */
#ifndef METACACHE_INODE_H
#define METACACHE_INODE_H

#include "metacache/acl_cache.h"
#include "metacache/dirtree.h"
#include "metacache/names.h"
#include "metacache/users.h"

/* What the NAS has let a user do. It need not be what ACCESS says: an owner may always read. */
enum meta_perm {
	META_PERM_SEARCH = 1,
	META_PERM_LIST = 2,
	META_PERM_LIST_PLUS = 4,
	META_PERM_READ = 8,
	META_PERM_GET_ACL = 16,
};

/* What the NAS has said about one user and this version of the object. */
struct access_entry {
	uint32_t at; /* seconds; of the oldest part */
	unsigned user : 15;
	unsigned asked : 6, allowed : 6; /* ACCESS3_ bits */
	unsigned perms : 5;
};

/* An answer that is about a file system, and not a version. */
struct fs_info {
	int64_t at;
	union {
		FSINFO3resok fsinfo;
		PATHCONF3resok pathconf;
	};
};

enum fs_info_kind {
	FS_INFO_FSINFO,
	FS_INFO_PATHCONF,
	FS_INFO_KINDS,
};

struct inode_extras {
	struct access_entry *access;
	uint32_t access_count;

	uint32_t lookup_misses; /* LOOKUPs that a listing would have spared, since the last one */
	bool listed_too_early;  /* the last listing was read before its version had settled */
	int64_t revalidation_queued_for; /* the checked_at for which another check has been asked */
	struct names *names;
	struct names *old_names; /* outdated, for readers in the middle of it; see names.h */
	char *symlink_target;
	struct cached_acl *acl; /* a hold, if the node's `acl` is ACL_UNNUMBERED */
	struct fs_info *fs_info[FS_INFO_KINDS];
};

struct meta_inode {
	struct hashtable_item hash_item;
	struct meta_dir *dir; /* a directory's own, else that of its parent */
	struct inode_extras *extras;
	int64_t checked_at;       /* when the call that last brought the attributes was sent */
	int64_t seen_at;          /* when this version was first seen */
	int64_t ctime_reached_at; /* when the NAS's clock is known to have reached its ctime */
	struct access_entry access;

	union {
		uint64_t size;
		specdata3 rdev; /* of a device, whose size is 0 */
	};
	uint64_t used, fsid, fileid;
	nfstime3 atime, mtime, ctime;
	uint32_t mode, nlink, uid, gid;

	uint32_t used_at; /* seconds */
	unsigned export_index : 6, type : 3, probationary : 1, needs_revalidation : 1;
	unsigned multi_rule : 1;        /* it has names under different rules */
	unsigned acl : ACL_NUMBER_BITS; /* a hold; see icache_set_acl() */
	unsigned handle_size : 7;
	char handle[];
};

static inline nfs_fh3
inode_handle(const struct meta_inode *inode)
{
	return (nfs_fh3){ { inode->handle_size, (char *)inode->handle } };
}

static inline struct mem_owner
inode_owner(const struct meta_inode *inode, struct mem_account *account)
{
	return (struct mem_owner){ account, inode->probationary };
}

static inline bool
ftype_is_device(ftype3 type)
{
	return type == NF3BLK || type == NF3CHR;
}

fattr3 inode_attributes(const struct meta_inode *inode);
void inode_set_attributes(struct meta_inode *inode, const fattr3 *attributes);

/* The room of a bare node, and of a node with all that it has. */
size_t inode_cost(size_t handle_size);
size_t inode_bytes(const struct meta_inode *inode);

/* Its ACL, or NULL. */
struct cached_acl *inode_acl(const struct meta_inode *inode, const struct acl_cache *acls);

/* Makes them if need be. NULL for lack of room. */
struct inode_extras *inode_get_extras(struct meta_inode *inode, struct mem_account *account);

/* Returns the user's grant if it is no older than `life`, else one that says nothing. */
struct access_entry inode_get_access(const struct meta_inode *inode, const struct users *users,
				     uint16_t user, int64_t ttl, int64_t now);
void inode_set_access(struct meta_inode *inode, struct mem_account *account,
		      struct access_entry access);
bool access_entry_allows(struct access_entry access, enum meta_perm perm);

void inode_set_symlink_target(struct meta_inode *inode, struct mem_account *account,
			      const char *target);
void inode_set_fs_info(struct meta_inode *inode, struct mem_account *account,
		       enum fs_info_kind kind, const struct fs_info *info);

/* Grants and facts: what can change while the version does not. */
void inode_forget_access(struct meta_inode *inode, struct mem_account *account);

void inode_forget_names(struct meta_inode *inode, struct mem_account *account, int64_t now);
void inode_forget_old_names(struct meta_inode *inode, struct mem_account *account);

/* All that belongs to the version. */
void inode_forget_contents(struct meta_inode *inode, struct mem_account *account, int64_t now);

void inode_free_extras(struct meta_inode *inode, struct mem_account *account);

#endif
