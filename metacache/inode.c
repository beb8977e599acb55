#include "metacache/inode.h"

#include <string.h>

/* This bounds the linear search of an inode's access entries. */
#define MAX_ACCESS_ENTRIES 64

_Static_assert(USERS_MAX < 1 << 15, "access_entry.user must fit every user number");

/* A client that has asked for no page for this long is assumed to have abandoned the listing. */
#define READER_TIMEOUT (600 * META_SECOND)

fattr3
inode_attributes(const struct meta_inode *inode)
{
	bool is_device = ftype_is_device(inode->type);

	return (fattr3){ .type = inode->type,
			 .mode = inode->mode,
			 .nlink = inode->nlink,
			 .uid = inode->uid,
			 .gid = inode->gid,
			 .size = is_device ? 0 : inode->size,
			 .used = inode->used,
			 .rdev = is_device ? inode->rdev : (specdata3){ 0 },
			 .fsid = inode->fsid,
			 .fileid = inode->fileid,
			 .atime = inode->atime,
			 .mtime = inode->mtime,
			 .ctime = inode->ctime };
}

void
inode_set_attributes(struct meta_inode *inode, const fattr3 *attributes)
{
	inode->type = attributes->type;
	inode->mode = attributes->mode;
	inode->nlink = attributes->nlink;
	inode->uid = attributes->uid;
	inode->gid = attributes->gid;
	if (ftype_is_device(attributes->type))
		inode->rdev = attributes->rdev;
	else
		inode->size = attributes->size;
	inode->used = attributes->used;
	inode->fsid = attributes->fsid;
	inode->fileid = attributes->fileid;
	inode->atime = attributes->atime;
	inode->mtime = attributes->mtime;
	inode->ctime = attributes->ctime;
}

size_t
inode_cost(size_t handle_size)
{
	return mem_account_cost(offsetof(struct meta_inode, handle) + handle_size) +
	       HASHTABLE_ITEM_COST;
}

static size_t
target_size(const struct inode_extras *extras)
{
	return extras->symlink_target != NULL ? strlen(extras->symlink_target) + 1 : 0;
}

size_t
inode_bytes(const struct meta_inode *inode)
{
	const struct inode_extras *extras = inode->extras;
	size_t bytes = inode_cost(inode->handle_size);

	if (extras == NULL)
		return bytes;
	bytes += mem_account_cost(sizeof(*extras)) +
		 mem_account_cost(extras->access_count * sizeof(struct access_entry)) +
		 mem_account_cost(target_size(extras));
	for (int kind = 0; kind < FS_INFO_KINDS; kind++)
		if (extras->fs_info[kind] != NULL)
			bytes += mem_account_cost(sizeof(struct fs_info));
	return bytes + (extras->names != NULL ? extras->names->bytes : 0) +
	       (extras->old_names != NULL ? extras->old_names->bytes : 0);
}

struct cached_acl *
inode_acl(const struct meta_inode *inode, const struct acl_cache *acls)
{
	return inode->acl == ACL_UNNUMBERED ? inode->extras->acl : acls->by_number[inode->acl];
}

struct inode_extras *
inode_get_extras(struct meta_inode *inode, struct mem_account *account)
{
	if (inode->extras == NULL) {
		inode->extras =
			mem_account_alloc(inode_owner(inode, account), sizeof(struct inode_extras));
		if (inode->extras != NULL)
			*inode->extras = (struct inode_extras){ 0 };
	}
	return inode->extras;
}

static struct access_entry *
find_access(const struct meta_inode *inode, uint16_t user)
{
	if (inode->access.user == user)
		return (struct access_entry *)&inode->access;
	for (uint32_t i = 0; inode->extras != NULL && i < inode->extras->access_count; i++)
		if (inode->extras->access[i].user == user)
			return &inode->extras->access[i];
	return NULL;
}

struct access_entry
inode_get_access(const struct meta_inode *inode, const struct users *users, uint16_t user,
		 int64_t ttl, int64_t now)
{
	const struct access_entry *access = user != NO_USER ? find_access(inode, user) : NULL;

	if (access != NULL && now - access->at * META_SECOND < ttl &&
	    access->at >= users_since(users, user))
		return *access;
	return (struct access_entry){ .at = (uint32_t)(now / META_SECOND), .user = user };
}

static struct access_entry *
alloc_access(struct meta_inode *inode, struct mem_account *account)
{
	struct inode_extras *extras = inode_get_extras(inode, account);
	struct access_entry *oldest = &inode->access, *entries = NULL;

	if (extras == NULL)
		return oldest;
	if (extras->access_count < MAX_ACCESS_ENTRIES)
		entries = mem_account_realloc(inode_owner(inode, account), extras->access,
					      extras->access_count * sizeof(*entries),
					      (extras->access_count + 1) * sizeof(*entries));
	if (entries != NULL) {
		extras->access = entries;
		return &entries[extras->access_count++];
	}
	for (uint32_t i = 0; i < extras->access_count; i++)
		if (extras->access[i].at < oldest->at)
			oldest = &extras->access[i];
	return oldest;
}

void
inode_set_access(struct meta_inode *inode, struct mem_account *account, struct access_entry access)
{
	struct access_entry *entry;

	if (access.user == NO_USER)
		return;
	entry = find_access(inode, access.user);
	if (entry == NULL)
		entry = inode->access.user == NO_USER ? &inode->access
						      : alloc_access(inode, account);
	*entry = access;
}

bool
access_entry_allows(struct access_entry access, enum meta_perm perm)
{
	bool search = (access.perms & META_PERM_SEARCH) || (access.allowed & ACCESS3_LOOKUP);
	bool read = (access.perms & (META_PERM_LIST | META_PERM_READ)) ||
		    (access.allowed & ACCESS3_READ);

	if (perm == META_PERM_GET_ACL)
		return (access.perms & META_PERM_GET_ACL) != 0;
	if (perm == META_PERM_LIST_PLUS)
		return (access.perms & META_PERM_LIST_PLUS) || (search && read);
	return perm == META_PERM_SEARCH ? search : read;
}

static void
forget_target(struct meta_inode *inode, struct mem_account *account)
{
	struct inode_extras *extras = inode->extras;

	mem_account_free(inode_owner(inode, account), extras->symlink_target, target_size(extras));
	extras->symlink_target = NULL;
}

void
inode_set_symlink_target(struct meta_inode *inode, struct mem_account *account, const char *target)
{
	struct inode_extras *extras = inode_get_extras(inode, account);
	size_t size = strlen(target) + 1;

	if (extras == NULL)
		return;
	forget_target(inode, account);
	extras->symlink_target = mem_account_alloc(inode_owner(inode, account), size);
	if (extras->symlink_target != NULL)
		memcpy(extras->symlink_target, target, size);
}

void
inode_set_fs_info(struct meta_inode *inode, struct mem_account *account, enum fs_info_kind kind,
		  const struct fs_info *info)
{
	struct inode_extras *extras = inode_get_extras(inode, account);

	if (extras != NULL && extras->fs_info[kind] == NULL)
		extras->fs_info[kind] =
			mem_account_alloc(inode_owner(inode, account), sizeof(*info));
	if (extras != NULL && extras->fs_info[kind] != NULL)
		*extras->fs_info[kind] = *info;
}

void
inode_forget_access(struct meta_inode *inode, struct mem_account *account)
{
	struct mem_owner owner = inode_owner(inode, account);
	struct inode_extras *extras = inode->extras;

	inode->access = (struct access_entry){ 0 };
	if (extras == NULL)
		return;
	mem_account_free(owner, extras->access, extras->access_count * sizeof(struct access_entry));
	extras->access = NULL;
	extras->access_count = 0;
	for (int kind = 0; kind < FS_INFO_KINDS; kind++) {
		if (extras->fs_info[kind] != NULL)
			mem_account_free(owner, extras->fs_info[kind], sizeof(struct fs_info));
		extras->fs_info[kind] = NULL;
	}
}

void
inode_forget_old_names(struct meta_inode *inode, struct mem_account *account)
{
	if (inode->extras == NULL)
		return;
	names_free(inode->extras->old_names, inode_owner(inode, account));
	inode->extras->old_names = NULL;
}

void
inode_forget_names(struct meta_inode *inode, struct mem_account *account, int64_t now)
{
	struct names *names = inode_names(inode);

	if (names == NULL)
		return;
	inode->extras->names = NULL;
	if (names->complete && names->added_count > 0 && now - names->listed_at < READER_TIMEOUT) {
		inode_forget_old_names(inode, account);
		inode->extras->old_names = names;
	} else {
		names_free(names, inode_owner(inode, account));
	}
}

void
inode_forget_contents(struct meta_inode *inode, struct mem_account *account, int64_t now)
{
	inode_forget_access(inode, account);
	inode_forget_names(inode, account, now);
	if (inode->extras != NULL)
		forget_target(inode, account);
}

void
inode_free_extras(struct meta_inode *inode, struct mem_account *account)
{
	if (inode->extras == NULL)
		return;
	inode_forget_contents(inode, account, 0);
	inode_forget_old_names(inode, account);
	mem_account_free(inode_owner(inode, account), inode->extras, sizeof(struct inode_extras));
	inode->extras = NULL;
}
