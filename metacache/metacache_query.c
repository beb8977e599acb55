/* Implements the queries by which other stages read the cache. */

#include <string.h>

#include "metacache/icache_evict.h"

/* The search holds the shard's lock, so it must be short. */
#define MAX_NAMES_SEARCHED 2048

void
metacache_view(struct meta_export *export, const nfs_fh3 *file, const struct credential *caller,
	       int64_t at, struct file_view *view)
{
	uint16_t user = NO_USER;
	const struct meta_policy *policy;
	const struct meta_inode *inode;
	struct locked_inode locked;

	locked = icache_lock(export, file);
	if (caller != NULL) {
		struct meta_user reader = users_key(caller);

		user = users_find(&export->users, &reader);
	}
	inode = locked.inode;
	policy = inode != NULL ? inode->dir->policy : export->tree.disconnected.policy;
	*view = (struct file_view){ .cacheable = policy->cache &&
						 (inode == NULL || inode->type == NF3REG),
				    .known = inode != NULL,
				    .no_ttl = policy->ttl == 0,
				    .mutating = locked.tracker->mutations > 0 };
	if (inode != NULL && view->cacheable) {
		view->attributes = inode_attributes(inode);
		view->attrs_valid = icache_attrs_valid(&locked, at);
		view->checked_at = icache_checked_at(&locked);
		view->readable =
			access_entry_allows(inode_get_access(inode, &export->users, user,
							     policy_access_ttl(policy), at),
					    META_PERM_READ);
		view->margin = nas_clock_margin(export->clock, inode->ctime, at);
		view->settled = icache_has_age(&locked, view->margin, at);
		view->rule = dirtree_rule_number(&export->tree, policy);
		view->dir_key = inode->dir->key;
		view->digest = dirtree_digest(inode->dir);
		if (caller != NULL)
			icache_touch(&locked, at);
	}
	icache_unlock(&locked);
}

bool
metacache_find_dir(struct meta_export *export, uint64_t key, struct handle *dir)
{
	struct locked_inode locked = icache_lock_dir(export, key);
	bool found = locked.inode != NULL && locked.inode->type == NF3DIR;

	if (found) {
		nfs_fh3 handle = inode_handle(locked.inode);

		handle_set(dir, &handle);
	}
	icache_unlock(&locked);
	return found;
}

struct path_digest
metacache_dir_digest(struct meta_export *export, const nfs_fh3 *dir)
{
	struct meta_dir *tree_dir = dirtree_find(&export->tree, icache_key(dir));
	struct path_digest digest = PATH_DIGEST_UNKNOWN;

	if (tree_dir != NULL) {
		digest = dirtree_digest(tree_dir);
		dirtree_release(&export->tree, tree_dir);
	}
	return digest;
}

bool
metacache_locate(struct meta_export *export, const nfs_fh3 *handle, struct path_digest *digest,
		 uint64_t *dir_key)
{
	struct locked_inode locked = icache_lock(export, handle);
	bool cached = locked.inode != NULL && locked.inode->dir->policy->cache;

	if (locked.inode != NULL) {
		*digest = dirtree_digest(locked.inode->dir);
		*dir_key = locked.inode->dir->key;
	}
	icache_unlock(&locked);
	return cached;
}

bool
metacache_dir_path(struct meta_export *export, uint64_t dir_key, char *path, size_t size)
{
	return dirtree_path(&export->tree, dir_key, path, size);
}

bool
metacache_find_name(struct meta_export *export, uint64_t dir_key, const nfs_fh3 *file, char *name,
		    size_t size)
{
	struct locked_inode locked = icache_lock_dir(export, dir_key);
	const struct names *names = locked.inode != NULL && locked.inode->extras != NULL
					    ? locked.inode->extras->names
					    : NULL;
	struct names_cursor cursor = { .include_unlisted = true };
	struct name_entry entry;
	bool found = false;

	for (unsigned i = 0; names != NULL && !found && i < MAX_NAMES_SEARCHED; i++) {
		if (!names_next(names, &cursor, &entry))
			break;
		found = entry.size < size && handle_equal(&entry.handle, file);
	}
	if (found) {
		memcpy(name, entry.text, entry.size);
		name[entry.size] = '\0';
	}
	icache_unlock(&locked);
	return found;
}
