/*
 * What is cached for one file or directory. The caller must hold the lock of the inode's shard.
 *
 * A regular file that one user reads needs only its struct meta_inode. There may be ten million of
 * those, so every byte counts; all that is less common goes into struct inode_extras.
 */
#ifndef METACACHE_INODE_H
#define METACACHE_INODE_H

#include "metacache/acl_cache.h"
#include "metacache/dirtree.h"
#include "metacache/names.h"
#include "metacache/users.h"

/*
 * A meta_perm is an operation that the NAS has carried out for a user. It may differ from what
 * ACCESS reports: for example, an owner can always read. These values are saved in snapshots.
 */
enum meta_perm {
	META_PERM_SEARCH = 1,
	META_PERM_LIST = 2,
	META_PERM_LIST_PLUS = 4,
	META_PERM_READ = 8,
	META_PERM_GET_ACL = 16,
};

/* An access_entry holds what the NAS has allowed one user to do with this version of the object. */
struct access_entry {
	uint32_t at; /* when its oldest part was learned, in seconds */
	unsigned user : 15;
	unsigned asked : 6, allowed : 6; /* ACCESS3_ bits */
	unsigned perms : 5;
};

/* An fs_info is a cached reply to FSINFO or PATHCONF, which can change without a new version. */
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

	uint32_t lookup_misses; /* LOOKUPs sent to the NAS since a listing was last requested */
	bool listed_too_early;  /* the last listing was read before its version had settled */
	int64_t revalidation_queued_for; /* the `checked_at` for which a GETATTR is queued */
	struct names *names;
	struct names *old_names; /* outdated; see inode_forget_names() */
	char *symlink_target;
	struct cached_acl *acl; /* a reference, if meta_inode.acl is ACL_UNNUMBERED */
	struct fs_info *fs_info[FS_INFO_KINDS];
};

struct meta_inode {
	struct hashtable_item hash_item;
	struct meta_dir *dir; /* a directory's own, or a file's parent's */
	struct inode_extras *extras;
	int64_t checked_at;       /* when the call that last returned the attributes was sent */
	int64_t seen_at;          /* when this version was first seen, or last imported */
	int64_t ctime_reached_at; /* by this time of ours, the NAS's clock had reached `ctime` */
	struct access_entry access;

	union {
		uint64_t size;
		specdata3 rdev; /* for a device, whose size is 0 */
	};
	uint64_t used, fsid, fileid;
	nfstime3 atime, mtime, ctime;
	uint32_t mode, nlink, uid, gid;

	uint32_t used_at; /* in seconds */
	unsigned export_index : 6, type : 3, probationary : 1, needs_revalidation : 1;
	unsigned multi_rule : 1;        /* has names under different rules */
	unsigned imported : 1;          /* another host's call was the last check; see import.h */
	unsigned acl : ACL_NUMBER_BITS; /* a reference; see icache_set_acl() */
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

/* Returns a directory's names, even expired ones, or NULL. `inode` may be NULL. */
static inline struct names *
inode_names(const struct meta_inode *inode)
{
	return inode != NULL && inode->extras != NULL ? inode->extras->names : NULL;
}

static inline bool
ftype_is_device(ftype3 type)
{
	return type == NF3BLK || type == NF3CHR;
}

fattr3 inode_attributes(const struct meta_inode *inode);
void inode_set_attributes(struct meta_inode *inode, const fattr3 *attributes);

/* These return the memory charged for a bare inode, and for an inode with all its extras. */
size_t inode_cost(size_t handle_size);
size_t inode_bytes(const struct meta_inode *inode);

/* Returns the inode's ACL without taking a reference, or NULL. */
struct cached_acl *inode_acl(const struct meta_inode *inode, const struct acl_cache *acls);

/* Returns inode->extras, which it allocates on first use, or NULL if memory is short. */
struct inode_extras *inode_get_extras(struct meta_inode *inode, struct mem_account *account);

/* Returns the entry of `user`, or an empty one dated `now` if there is none younger than `ttl`. */
struct access_entry inode_get_access(const struct meta_inode *inode, const struct users *users,
				     uint16_t user, int64_t ttl, int64_t now);

/* Stores an entry. If the inode cannot take another, this replaces the oldest. */
void inode_set_access(struct meta_inode *inode, struct mem_account *account,
		      struct access_entry access);

/* Returns true if an earlier operation or ACCESS reply shows that `perm` is allowed. */
bool access_entry_allows(struct access_entry access, enum meta_perm perm);

void inode_set_symlink_target(struct meta_inode *inode, struct mem_account *account,
			      const char *target);
void inode_set_fs_info(struct meta_inode *inode, struct mem_account *account,
		       enum fs_info_kind kind, const struct fs_info *info);

/* Drops what can change without a new version: the access entries and the fs_info. */
void inode_forget_access(struct meta_inode *inode, struct mem_account *account);

/*
 * Drops a directory's names. If a client may be partway through a listing that has NAME_ADDED
 * entries, they are kept as `old_names` for it, because the NAS would list those entries again.
 */
void inode_forget_names(struct meta_inode *inode, struct mem_account *account, int64_t now);
void inode_forget_old_names(struct meta_inode *inode, struct mem_account *account);

/* Drops the access entries, the fs_info, the names and the link target. */
void inode_forget_contents(struct meta_inode *inode, struct mem_account *account, int64_t now);

void inode_free_extras(struct meta_inode *inode, struct mem_account *account);

#endif
