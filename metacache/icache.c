#include "metacache/icache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/version.h"

/*
 * After one of our mutations, another host's change in the same clock tick could be hidden. A
 * directory with fewer names than this is cheap to list, so its names then expire after `dir_ttl`.
 */
#define SMALL_DIR_NAMES 256

static uint64_t
hash_inode(const struct hashtable_item *item)
{
	nfs_fh3 handle = inode_handle((const struct meta_inode *)item);

	return handle_hash(&handle);
}

bool
inode_was_dropped(const struct meta_inode *inode)
{
	return inode->checked_at < inode->dir->dropped_at;
}

void
icache_remove(struct metacache *cache, struct icache_shard *shard, struct meta_inode *inode)
{
	hashtable_remove(&shard->inodes, &inode->hash_item, hash_inode(&inode->hash_item));
	acl_cache_release(&cache->acls, inode_acl(inode, &cache->acls));
	inode_free_extras(inode, &cache->account);
	dirtree_release(&cache->exports[inode->export_index]->tree, inode->dir);
	mem_account_uncharge(inode_owner(inode, &cache->account), inode_cost(inode->handle_size));
	cache->files--;
	free(inode);
}

/*
 * The hash table uses the low bits of `key`, so the shard and the tracker use the high bits. The
 * seal stores this mapping; see formats.md.
 */
static struct locked_inode
lock_shard(struct meta_export *export, uint64_t key)
{
	struct icache_shard *shard = &export->cache->shards[(key >> 56) % ICACHE_SHARDS];

	pthread_mutex_lock(&shard->lock);
	return (struct locked_inode){ .export = export,
				      .account = &export->cache->account,
				      .key = key,
				      .shard = shard,
				      .tracker = &shard->trackers[(key >> 48) % ICACHE_TRACKERS] };
}

static void
remove_inode(struct locked_inode *locked)
{
	if (locked->inode != NULL)
		icache_remove(locked->export->cache, locked->shard, locked->inode);
	locked->inode = NULL;
}

/* Returns `inode`, unless it has been dropped. Then it is removed, and the result is NULL. */
static struct meta_inode *
unless_dropped(struct meta_export *export, struct icache_shard *shard, struct meta_inode *inode)
{
	if (!inode_was_dropped(inode))
		return inode;
	icache_remove(export->cache, shard, inode);
	return NULL;
}

static struct meta_inode *
find_by_handle(struct meta_export *export, struct icache_shard *shard, uint64_t key,
	       const nfs_fh3 *handle)
{
	for (struct hashtable_item *item = hashtable_chain(&shard->inodes, key); item != NULL;
	     item = item->next) {
		struct meta_inode *inode = (struct meta_inode *)item;
		nfs_fh3 candidate = inode_handle(inode);

		if (inode->export_index == export->index && handle_equal(&candidate, handle))
			return unless_dropped(export, shard, inode);
	}
	return NULL;
}

struct locked_inode
icache_lock(struct meta_export *export, const nfs_fh3 *handle)
{
	uint64_t key = handle_hash(handle);
	struct locked_inode locked = lock_shard(export, key);

	locked.handle = *handle;
	locked.inode = find_by_handle(export, locked.shard, key, handle);
	return locked;
}

struct locked_inode
icache_lock_dir(struct meta_export *export, uint64_t key)
{
	struct locked_inode locked = lock_shard(export, key);

	for (struct hashtable_item *item = hashtable_chain(&locked.shard->inodes, key);
	     item != NULL; item = item->next)
		if (((struct meta_inode *)item)->export_index == export->index &&
		    hash_inode(item) == key)
			locked.inode = (struct meta_inode *)item;
	if (locked.inode != NULL)
		locked.inode = unless_dropped(export, locked.shard, locked.inode);
	return locked;
}

void
icache_unlock(struct locked_inode *locked)
{
	pthread_mutex_unlock(&locked->shard->lock);
}

bool
icache_unchanged_since(const struct locked_inode *locked, int64_t sent_at)
{
	return locked->tracker->mutations == 0 && locked->tracker->changed_at < sent_at;
}

/* Returns a reference to the meta_dir for a new inode, or NULL if it is not to be cached. */
static struct meta_dir *
initial_dir(struct locked_inode *locked, ftype3 type, const struct dir_location *where,
	    int64_t found_at)
{
	struct dirtree *tree = &locked->export->tree;
	struct meta_dir *dir = where != NULL ? where->parent : &tree->disconnected;

	/* Even an uncached directory gets an inode, because a rule may begin below it. */
	if (type != NF3DIR)
		return dir->policy->cache ? dirtree_hold(dir) : NULL;
	if (where == NULL)
		return dirtree_attach(tree, locked->key, NULL, NULL, 0, found_at);
	return dirtree_attach(tree, locked->key, where->parent, where->name, where->size, found_at);
}

static struct meta_inode *
alloc_inode(struct locked_inode *locked)
{
	size_t size = locked->handle.data.data_len;
	struct mem_owner owner = { locked->account, !mem_account_can_protect(locked->account) };
	struct meta_inode *inode;

	if (!mem_account_charge(owner, inode_cost(size)))
		return NULL;
	inode = calloc(1, offsetof(struct meta_inode, handle) + size);
	if (inode != NULL) {
		inode->export_index = locked->export->index;
		inode->probationary = owner.probationary;
		inode->handle_size = (uint8_t)size;
		memcpy(inode->handle, locked->handle.data.data_val, size);
		if (hashtable_insert(&locked->shard->inodes, &inode->hash_item, locked->key,
				     hash_inode))
			return inode;
	}
	free(inode);
	mem_account_uncharge(owner, inode_cost(size));
	return NULL;
}

/* An inode has three bits for the type, and stores `rdev` in place of a device's size. */
static bool
fits_in_inode(const fattr3 *attributes)
{
	return attributes->type >= NF3REG && attributes->type <= NF3FIFO &&
	       (!ftype_is_device(attributes->type) || attributes->size == 0);
}

bool
icache_create(struct locked_inode *locked, const fattr3 *attributes,
	      const struct dir_location *where, int64_t sent_at, int64_t now)
{
	struct metacache *cache = locked->export->cache;
	struct meta_dir *dir = fits_in_inode(attributes)
				       ? initial_dir(locked, attributes->type, where, sent_at)
				       : NULL;
	struct meta_inode *inode;

	if (dir == NULL)
		return false;
	inode = alloc_inode(locked);
	if (inode == NULL) {
		dirtree_release(&locked->export->tree, dir);
		cache->full_at = now;
		return false;
	}
	inode->dir = dir;
	inode_set_attributes(inode, attributes);
	inode->checked_at = sent_at;
	inode->seen_at = inode->ctime_reached_at = now;
	inode->used_at = (uint32_t)(now / META_SECOND);
	cache->files++;
	locked->inode = inode;
	return true;
}

void
icache_set_acl(struct locked_inode *locked, struct cached_acl *cached)
{
	struct acl_cache *acls = &locked->export->cache->acls;
	struct meta_inode *inode = locked->inode;

	acl_cache_release(acls, inode_acl(inode, acls));
	inode->acl = NO_ACL;
	if (cached == NULL)
		return;
	if (cached->number == ACL_UNNUMBERED) {
		if (inode_get_extras(inode, locked->account) == NULL) {
			acl_cache_release(acls, cached);
			return;
		}
		inode->extras->acl = cached;
	}
	inode->acl = cached->number;
}

const struct acl_value *
icache_acl(const struct locked_inode *locked)
{
	const struct cached_acl *cached = inode_acl(locked->inode, &locked->export->cache->acls);

	return cached != NULL ? &cached->value : NULL;
}

void
icache_forget_access(struct locked_inode *locked)
{
	inode_forget_access(locked->inode, locked->account);
	icache_set_acl(locked, NULL);
}

void
icache_forget_contents(struct locked_inode *locked, int64_t now)
{
	inode_forget_contents(locked->inode, locked->account, now);
	icache_set_acl(locked, NULL);
}

/* For an import, only later refreshes count. The importer checks earlier ones; see import.h. */
static bool
was_refreshed(const struct meta_inode *inode)
{
	return (inode->imported ? inode->seen_at : inode->checked_at) < inode->dir->refreshed_at;
}

void
icache_set_location(struct locked_inode *locked, const struct dir_location *where,
		    bool keeps_other_names, int64_t found_at)
{
	struct dirtree *tree = &locked->export->tree;
	struct meta_inode *inode = locked->inode;
	struct meta_dir *old = inode->dir, *dir = where->parent;

	if (inode->type == NF3DIR) {
		dirtree_release(tree, dirtree_attach(tree, locked->key, dir, where->name,
						     where->size, found_at));
		return;
	}
	if (old == dir || (keeps_other_names && inode->multi_rule))
		return;
	/* A file that was disconnected only for lack of a name has no second directory. */
	if (keeps_other_names && old != &tree->disconnected)
		dir = dirtree_hardlink_dir(tree, old, dir);
	inode->multi_rule = dir == &tree->disconnected;
	if (was_refreshed(inode)) {
		inode->needs_revalidation = true;
		icache_forget_access(locked);
	}
	inode->dir = dirtree_hold(dir);
	dirtree_release(tree, old);
}

static void
set_age(struct meta_inode *inode, int64_t age, int64_t now)
{
	if (age > 0)
		inode->ctime_reached_at = MIN(inode->ctime_reached_at, MAX(now - age, 1));
}

void
inode_update_age(struct meta_inode *inode, struct nas_clock *clock, int64_t now)
{
	fattr3 attributes = inode_attributes(inode);

	set_age(inode, nas_clock_age(clock, &attributes, now), now);
}

/* Gives the NAS clock `evidence`, plus whatever the difference from the old attributes shows. */
static void
store_attributes(struct locked_inode *locked, const fattr3 *attributes, unsigned evidence,
		 int64_t sent_at, int64_t now)
{
	struct nas_clock *clock = locked->export->clock;
	struct meta_inode *inode = locked->inode;

	if (nfstime_compare(attributes->ctime, inode->ctime) != 0) {
		evidence |= NAS_CLOCK_CHANGED;
		inode->ctime_reached_at = now;
	} else if (nfstime_compare(attributes->mtime, inode->mtime) != 0) {
		if (attributes->mtime.seconds > attributes->ctime.seconds + 2)
			nas_clock_note_lagging_ctime(clock);
		inode->ctime_reached_at = now;
	} else if (nfstime_compare(attributes->atime, inode->atime) > 0) {
		evidence |= NAS_CLOCK_ACCESSED;
	}
	set_age(inode, nas_clock_observe(clock, attributes, evidence, inode->checked_at, now), now);
	inode_set_attributes(inode, attributes);
	inode->checked_at = sent_at;
	inode->imported = false;
}

void
icache_set_attributes(struct locked_inode *locked, const fattr3 *attributes, int64_t sent_at,
		      int64_t now)
{
	store_attributes(locked, attributes, 0, sent_at, now);
}

/*
 * If a directory is new to us or has changed, any name in it may now lead to another file. More
 * such changes can stay hidden until its version has settled. answer_getattr() uses this time.
 */
static void
note_dir_change(const struct locked_inode *locked, int64_t sent_at)
{
	const struct meta_inode *inode = locked->inode;

	if (inode->type == NF3DIR)
		inode->dir->changed_at = MAX(
			sent_at, inode->ctime_reached_at + nas_clock_margin(locked->export->clock,
									    inode->ctime, sent_at));
}

/*
 * The NAS may execute overlapping calls in either order, so only a later ctime proves that such a
 * reply is the newer one.
 */
static bool
is_outdated(const struct meta_inode *inode, const fattr3 *attributes, int64_t sent_at)
{
	return sent_at <= MAX(inode->checked_at, inode->seen_at) &&
	       nfstime_compare(attributes->ctime, inode->ctime) <= 0;
}

/* Handles attributes for a handle that has no inode. */
static bool
add_inode(struct locked_inode *locked, const fattr3 *attributes, const struct dir_location *where,
	  int64_t sent_at, int64_t now)
{
	int64_t age =
		nas_clock_observe(locked->export->clock, attributes, NAS_CLOCK_SAMPLE, 0, now);

	if (!icache_unchanged_since(locked, sent_at) ||
	    !icache_create(locked, attributes, where, sent_at, now))
		return false;
	set_age(locked->inode, age, now);
	note_dir_change(locked, sent_at);
	return true;
}

/* Returns false if the reply may be outdated. Otherwise drops what its attributes supersede. */
static bool
accept_version(struct locked_inode *locked, const fattr3 *attributes, bool same_version,
	       int64_t sent_at, int64_t now)
{
	bool unchanged = icache_unchanged_since(locked, sent_at);
	struct meta_inode *inode = locked->inode;

	if (!same_version) {
		if (!unchanged || is_outdated(inode, attributes, sent_at)) {
			/* The client may now have seen a later version than the cached one. */
			inode->needs_revalidation |=
				nfstime_compare(attributes->ctime, inode->ctime) >= 0;
			return false;
		}
		icache_invalidate(locked, now);
	} else if (!unchanged || sent_at < inode->dir->refreshed_at) {
		return false;
	} else if (was_refreshed(inode)) {
		/* Drop what can change without a new version, as names can on some NASes. */
		icache_forget_access(locked);
		inode_forget_names(inode, locked->account, now);
	}
	return true;
}

bool
icache_update(struct locked_inode *locked, const fattr3 *attributes,
	      const struct dir_location *where, int64_t sent_at, int64_t now)
{
	struct meta_inode *inode = locked->inode;
	bool same_version, accepted;
	fattr3 known;

	if (inode != NULL && inode->type != attributes->type &&
	    icache_unchanged_since(locked, sent_at))
		remove_inode(locked);
	if (locked->inode == NULL)
		return add_inode(locked, attributes, where, sent_at, now);

	known = inode_attributes(inode);
	same_version = version_equal(&known, attributes);
	accepted = accept_version(locked, attributes, same_version, sent_at, now);
	if (accepted && (inode->needs_revalidation || sent_at > inode->checked_at)) {
		store_attributes(locked, attributes, NAS_CLOCK_SAMPLE, sent_at, now);
		inode->needs_revalidation = false;
	} else {
		nas_clock_sample(locked->export->clock, attributes, now);
	}
	if (!accepted)
		return false;
	if (!same_version)
		note_dir_change(locked, sent_at);
	if (where != NULL)
		icache_set_location(locked, where, inode->nlink > 1, sent_at);
	return true;
}

/* Returns true unless this host knows something that is, or may be, newer than the import. */
static bool
may_import(const struct meta_inode *inode, const fattr3 *attributes, bool same_version,
	   struct import_times times)
{
	if (inode->type != attributes->type ||
	    (was_refreshed(inode) && times.sent_at < inode->dir->refreshed_at) ||
	    (inode->needs_revalidation && times.sent_at <= MAX(inode->checked_at, inode->seen_at)))
		return false;
	return same_version || (nfstime_compare(attributes->ctime, inode->ctime) > 0 &&
				times.sent_by > inode->checked_at);
}

/*
 * A version that had settled for the other host is aged from the earliest time at which its call
 * may have been sent. Any other is aged from the latest, so that clock skew cannot make it settle.
 */
static void
import_age(const struct locked_inode *locked, struct import_times times, int64_t age, int64_t now)
{
	struct meta_inode *inode = locked->inode;
	bool settled = age >= nas_clock_margin(locked->export->clock, inode->ctime, now);

	set_age(inode, now - (settled ? times.sent_at : times.sent_by) + age, now);
}

/*
 * Unlike icache_update(), this does not record a new version in the tracker, which would keep out
 * the other imports of that very version. `seen_at` keeps out the older replies that are in flight.
 */
bool
icache_import(struct locked_inode *locked, const fattr3 *attributes,
	      const struct dir_location *where, struct import_times times, int64_t age, int64_t now)
{
	struct meta_inode *inode = locked->inode;
	int64_t dir_changed_at = INT64_MAX;
	bool is_latest = true;

	if (!icache_unchanged_since(locked, times.sent_at))
		return false;
	if (inode == NULL) {
		if (!add_inode(locked, attributes, where, times.sent_at, now))
			return false;
		inode = locked->inode;
	} else {
		fattr3 known = inode_attributes(inode);
		bool same_version = version_equal(&known, attributes);

		if (!may_import(inode, attributes, same_version, times) ||
		    times.sent_at < inode->dir->dropped_at)
			return false;
		if (!same_version || was_refreshed(inode))
			icache_forget_contents(locked, now);
		if (same_version)
			dir_changed_at = inode->dir->changed_at;
		is_latest = !same_version || times.sent_at > inode->checked_at;
		if (is_latest)
			store_attributes(locked, attributes, NAS_CLOCK_SAMPLE, times.sent_at, now);
	}
	if (is_latest) {
		inode->needs_revalidation = false;
		inode->imported = true;
		inode->seen_at = MAX(inode->seen_at, now);
	}
	import_age(locked, times, age, now);
	/* The directory may have had this version for longer than this host has known of it. */
	note_dir_change(locked, times.sent_at);
	if (inode->type == NF3DIR)
		inode->dir->changed_at = MIN(inode->dir->changed_at, dir_changed_at);
	if (where != NULL)
		icache_set_location(locked, where, inode->nlink > 1, now);
	return !inode_was_dropped(inode);
}

void
icache_mark_for_revalidation(struct locked_inode *locked, int64_t now)
{
	locked->tracker->changed_at = now;
	if (locked->inode == NULL)
		return;
	icache_forget_access(locked);
	locked->inode->needs_revalidation = true;
}

void
icache_invalidate(struct locked_inode *locked, int64_t now)
{
	locked->tracker->changed_at = now;
	if (locked->inode == NULL)
		return;
	icache_forget_contents(locked, now);
	locked->inode->needs_revalidation = true;
	locked->inode->seen_at = now;
}

void
icache_forget(struct locked_inode *locked, int64_t now)
{
	locked->tracker->changed_at = now;
	remove_inode(locked);
}

int64_t
icache_checked_at(const struct locked_inode *locked)
{
	const struct meta_inode *inode = locked->inode;

	if (inode == NULL || inode->needs_revalidation || locked->tracker->mutations > 0 ||
	    was_refreshed(inode))
		return 0;
	return inode->checked_at;
}

static bool
within_attr_timeout(const struct meta_inode *inode, int64_t since_check)
{
	return since_check < policy_attr_timeout(inode->dir->policy, inode->type,
						 inode->checked_at - inode->ctime_reached_at);
}

bool
icache_attrs_valid(const struct locked_inode *locked, int64_t now)
{
	struct meta_inode *inode = locked->inode;
	int64_t since_check;

	if (icache_checked_at(locked) == 0 || !inode->dir->policy->cache)
		return false;
	/* `checked_at` may come from another thread that read the clock slightly later. */
	since_check = MAX(now - inode->checked_at, 0);
	if (since_check >= MIN(locked->export->max_ttl, inode->dir->policy->ttl))
		return false;
	if (within_attr_timeout(inode, since_check))
		return true;
	inode_update_age(inode, locked->export->clock, now);
	return within_attr_timeout(inode, since_check);
}

static bool
names_have_expired(const struct names *names, const struct meta_policy *policy, int64_t now)
{
	/* Names expire on their own, as some NASes change them without the directory's times. */
	if (MAX(now - names->read_at, 0) >= policy->ttl)
		return true;
	return names->unverified_since != 0 && names->listed_count < SMALL_DIR_NAMES &&
	       MAX(now - names->unverified_since, 0) >= policy_dir_timeout(policy);
}

struct names *
icache_names(struct locked_inode *locked, int64_t now)
{
	struct meta_inode *inode = locked->inode;
	struct names *names = inode_names(inode);

	if (names == NULL || !names_have_expired(names, inode->dir->policy, now))
		return names;
	inode_forget_names(inode, locked->account, now);
	return NULL;
}

bool
icache_has_age(const struct locked_inode *locked, int64_t age, int64_t at)
{
	struct meta_inode *inode = locked->inode;

	if (at - inode->ctime_reached_at < age)
		inode_update_age(inode, locked->export->clock, at);
	return at - inode->ctime_reached_at >= age;
}

bool
icache_is_settled(const struct locked_inode *locked, int64_t read_at)
{
	int64_t margin = nas_clock_margin(locked->export->clock, locked->inode->ctime, read_at);

	return icache_has_age(locked, margin, read_at);
}

bool
icache_may_cache_names(const struct locked_inode *locked, int64_t read_at)
{
	/* If directories never expire, other hosts' changes show only after a refresh anyway. */
	return icache_is_settled(locked, read_at) ||
	       policy_dir_timeout(locked->inode->dir->policy) == META_FOREVER;
}

bool
icache_may_cache_acl(const struct locked_inode *locked, int64_t read_at)
{
	/* If `ttl` is forever, permissions never expire, so a hidden change does not matter. */
	return icache_is_settled(locked, read_at) ||
	       locked->inode->dir->policy->ttl == META_FOREVER;
}
