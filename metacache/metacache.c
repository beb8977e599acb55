/* Sets up the cache, and implements its commands (refresh, drop, invalidate) and its queries. */

#include "metacache/metacache.h"

#include <stdlib.h>
#include <string.h>

#include "metacache/icache_evict.h"

/* metacache_find_name() holds the shard's lock, so its search must be short. */
#define MAX_NAMES_SEARCHED 2048

struct metacache *
metacache_new(uint64_t limit)
{
	struct metacache *cache = aligned_alloc(_Alignof(struct metacache), sizeof(*cache));

	if (cache == NULL)
		return NULL;
	memset(cache, 0, sizeof(*cache));
	cache->account.limit = limit;
	acl_cache_init(&cache->acls, &cache->account);
	for (size_t i = 0; i < ICACHE_SHARDS; i++)
		pthread_mutex_init(&cache->shards[i].lock, NULL);
	return cache;
}

static void
free_export(struct meta_export *export)
{
	dirtree_clear(&export->tree);
	users_clear(&export->users);
	pthread_mutex_destroy(&export->acl_unsupported.lock);
	free(export);
}

void
metacache_free(struct metacache *cache)
{
	for (struct icache_shard *shard = cache->shards; shard < cache->shards + ICACHE_SHARDS;
	     shard++) {
		for (size_t i = 0; i < shard->inodes.bucket_count; i++)
			while (shard->inodes.buckets[i] != NULL)
				icache_remove(cache, shard,
					      (struct meta_inode *)shard->inodes.buckets[i]);
		hashtable_clear(&shard->inodes);
		pthread_mutex_destroy(&shard->lock);
	}
	for (size_t i = 0; i < cache->export_count; i++)
		free_export(cache->exports[i]);
	acl_cache_clear(&cache->acls);
	assert(cache->account.used == 0 && cache->account.protected_bytes == 0);
	free(cache);
}

struct metacache_stats
metacache_stats(const struct metacache *cache)
{
	return (struct metacache_stats){ cache->files, cache->account.used, cache->account.limit,
					 cache->full_at };
}

struct meta_export *
metacache_add_export(struct metacache *cache, uint32_t id, struct nas_clock *clock,
		     struct meta_policy policy, const struct subtree_rule *rules, size_t rule_count)
{
	struct meta_export *export = calloc(1, sizeof(*export));

	assert(cache->export_count < METACACHE_MAX_EXPORTS);
	if (export == NULL)
		return NULL;
	export->cache = cache;
	export->clock = clock;
	export->id = id;
	export->max_ttl = META_FOREVER;
	export->index = (uint8_t)cache->export_count;
	users_init(&export->users, &cache->account);
	pthread_mutex_init(&export->acl_unsupported.lock, NULL);
	if (!dirtree_init(&export->tree, &cache->account, policy, rules, rule_count)) {
		free_export(export);
		return NULL;
	}
	return cache->exports[cache->export_count++] = export;
}

bool
metacache_set_rules(struct meta_export *export, struct meta_policy policy,
		    const struct subtree_rule *rules, size_t rule_count, int64_t now)
{
	return dirtree_set_rules(&export->tree, policy, rules, rule_count, now);
}

void
metacache_set_limit(struct metacache *cache, uint64_t limit)
{
	cache->account.limit = limit;
}

void
metacache_set_root(struct meta_export *export, const nfs_fh3 *root)
{
	if (export->root_key == 0 && dirtree_set_root(&export->tree, handle_hash(root)))
		export->root_key = handle_hash(root);
}

void
metacache_replace_root(struct meta_export *export, const nfs_fh3 *root, int64_t now)
{
	dirtree_mark(&export->tree, export->root_key, true, now);
	dirtree_unset_root(&export->tree, now);
	export->root_key = 0;
	metacache_set_root(export, root);
}

bool
metacache_add_mount_point(struct meta_export *export, uint64_t key, const char *path, int64_t now)
{
	return dirtree_add_mount_point(&export->tree, key, path, now);
}

void
metacache_remove_mount_point(struct meta_export *export, uint64_t key)
{
	dirtree_remove_mount_point(&export->tree, key);
}

/* An object without an inode may be a directory, so it is treated as one. */
static void
refresh_or_drop(struct meta_export *export, const nfs_fh3 *top, bool drop, int64_t now)
{
	struct locked_inode locked = icache_lock(export, top);
	bool is_file = locked.inode != NULL && locked.inode->type != NF3DIR;

	if (is_file && drop)
		icache_forget(&locked, now);
	else if (is_file)
		icache_invalidate(&locked, now);
	else
		locked.tracker->changed_at = now;
	icache_unlock(&locked);
	if (!is_file)
		dirtree_mark(&export->tree, locked.key, drop, now);
}

void
metacache_revalidate(struct meta_export *export, const nfs_fh3 *object, int64_t now)
{
	struct locked_inode locked = icache_lock(export, object);

	icache_mark_for_revalidation(&locked, now);
	icache_unlock(&locked);
}

void
metacache_invalidate(struct meta_export *export, const nfs_fh3 *object, int64_t now)
{
	struct locked_inode locked = icache_lock(export, object);

	icache_invalidate(&locked, now);
	icache_unlock(&locked);
}

/* An object that left its directory is disconnected, so a refresh of the new one covers it. */
void
metacache_note_rename(struct meta_export *export, const nfs_fh3 *object, uint64_t dir_key,
		      int64_t now)
{
	struct dirtree *tree = &export->tree;
	struct locked_inode locked = icache_lock(export, object);

	if (locked.inode == NULL || locked.inode->type == NF3DIR)
		dirtree_note_rename(tree, locked.key, dir_key, now);
	else if (locked.inode->dir->key != 0 && locked.inode->dir->key != dir_key)
		icache_set_location(&locked,
				    &(struct dir_location){ .parent = &tree->disconnected }, false,
				    now);
	icache_invalidate(&locked, now);
	icache_unlock(&locked);
}

void
metacache_set_max_ttl(struct meta_export *export, int64_t max_ttl)
{
	export->max_ttl = max_ttl;
}

void
metacache_refresh(struct meta_export *export, const nfs_fh3 *top, int64_t now)
{
	refresh_or_drop(export, top, false, now);
}

void
metacache_refresh_files(struct meta_export *export, const nfs_fh3 *dir, int64_t now)
{
	dirtree_mark_files(&export->tree, handle_hash(dir), now);
}

void
metacache_refresh_all(struct meta_export *export, int64_t now)
{
	dirtree_mark(&export->tree, export->root_key, false, now);
}

void
metacache_drop(struct meta_export *export, const nfs_fh3 *top, int64_t now)
{
	refresh_or_drop(export, top, true, now);
}

void
metacache_purge_stale(struct meta_export *export, const nfs_fh3 *stale, int64_t now)
{
	struct locked_inode locked = icache_lock(export, stale);
	uint64_t parent = 0;

	if (locked.inode != NULL)
		parent = locked.inode->type == NF3DIR
				 ? dirtree_parent_key(&export->tree, locked.inode->dir)
				 : locked.inode->dir->key;
	icache_forget(&locked, now);
	icache_unlock(&locked);
	if (parent == 0)
		return;
	locked = icache_lock_dir(export, parent);
	icache_invalidate(&locked, now);
	icache_unlock(&locked);
}

enum listing_state
metacache_listing_state(struct meta_export *export, const nfs_fh3 *dir, int64_t now)
{
	struct locked_inode locked = icache_lock(export, dir);
	const struct names *names = icache_names(&locked, now);
	const struct meta_inode *inode = locked.inode;
	enum listing_state state = LISTING_PARTIAL;

	if (inode != NULL && !inode->dir->policy->cache)
		state = LISTING_UNCACHED;
	else if (inode != NULL && inode->dir->policy->ttl == 0)
		state = LISTING_NO_TTL;
	else if (names != NULL && names->complete)
		state = LISTING_COMPLETE;
	else if (inode != NULL && (names == NULL || !names->full) && inode->extras != NULL &&
		 inode->extras->listed_too_early)
		state = LISTING_TOO_YOUNG;
	icache_unlock(&locked);
	return state;
}

uint64_t
metacache_nas_cookie(uint64_t cookie)
{
	return names_nas_cookie(cookie);
}

void
metacache_view(struct meta_export *export, const nfs_fh3 *file, const struct credential *caller,
	       int64_t at, struct file_view *view)
{
	struct meta_user reader = caller != NULL ? users_key(caller) : (struct meta_user){ 0 };
	struct locked_inode locked = icache_lock(export, file);
	uint16_t user = caller != NULL ? users_find(&export->users, &reader) : NO_USER;
	const struct meta_inode *inode = locked.inode;
	const struct meta_policy *policy =
		inode != NULL ? inode->dir->policy : export->tree.disconnected.policy;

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
	struct meta_dir *tree_dir = dirtree_find(&export->tree, handle_hash(dir));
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
	const struct names *names = inode_names(locked.inode);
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
