/*
 * The inode cache: the inodes of all exports, sharded by the hash of their handles. This header is
 * private to metacache/, and any thread may use it.
 *
 * icache_lock() locks a handle's shard and returns a struct locked_inode, which most other
 * functions take. A thread locks one shard at a time. While it holds that lock, it may take the
 * lock of a dirtree, of the users, of the ACL cache or of the NAS clock. Those never nest with each
 * other.
 *
 * Replies arrive in any order, so a reply is cached only if its object has not changed since the
 * call was sent. A struct change_tracker records that, even for objects that have no inode. Many
 * objects share each tracker; a collision costs only a miss.
 */
#ifndef METACACHE_ICACHE_H
#define METACACHE_ICACHE_H

#include "metacache/import.h"
#include "metacache/inode.h"
#include "metacache/users.h"

#define ICACHE_SHARDS 256
#define ICACHE_TRACKERS 64       /* in each shard */
#define METACACHE_MAX_EXPORTS 64 /* limited by meta_inode.export_index */

struct change_tracker {
	int64_t changed_at;
	uint32_t mutations; /* in flight now */
};

struct icache_shard {
	_Alignas(64) pthread_mutex_t lock;
	struct hashtable inodes;
	size_t evict_bucket; /* where eviction continues */
	struct change_tracker trackers[ICACHE_TRACKERS];
};

/* A meta_export is the part of the cache that is specific to one export. */
struct meta_export {
	struct metacache *cache;
	struct nas_clock *clock;
	uint32_t id;
	uint8_t index;
	_Atomic uint64_t root_key;
	_Atomic int64_t max_ttl;
	struct dirtree tree;
	struct users users;
	struct acl_unsupported acl_unsupported;
};

struct metacache {
	struct icache_shard shards[ICACHE_SHARDS];
	struct meta_export *exports[METACACHE_MAX_EXPORTS];
	size_t export_count;
	struct mem_account account;
	struct acl_cache acls;
	_Atomic uint64_t files;
	_Atomic int64_t full_at;

	/* Only icache_evict.c uses these. */
	_Atomic unsigned evict_shard;
	_Atomic uint32_t reuse_gap, reuse_gap_at; /* in seconds */
};

/* A locked_inode is a handle whose shard is locked, with the handle's inode if one is cached. */
struct locked_inode {
	struct meta_export *export;
	struct mem_account *account;
	nfs_fh3 handle;
	uint64_t key;
	struct icache_shard *shard;
	struct change_tracker *tracker;
	struct meta_inode *inode; /* NULL if not cached */
};

/* A dir_location is the directory and the name under which an object was found. */
struct dir_location {
	struct meta_dir *parent;
	const char *name;
	size_t size;
};

struct locked_inode icache_lock(struct meta_export *export, const nfs_fh3 *handle);

/*
 * Works like icache_lock(), given the key of a meta_dir. It leaves `handle` unset, so the result
 * must not be used to create an inode.
 */
struct locked_inode icache_lock_dir(struct meta_export *export, uint64_t key);
void icache_unlock(struct locked_inode *locked);

/*
 * Returns true if no mutation is in flight and none has ended since `sent_at`, so that the reply to
 * a call sent then may be cached.
 */
bool icache_unchanged_since(const struct locked_inode *locked, int64_t sent_at);

/*
 * Creates the inode, as checked at `sent_at` and first seen at `now`. `where` may be NULL. Returns
 * false if the subtree is not cached or memory is short.
 */
bool icache_create(struct locked_inode *locked, const fattr3 *attributes,
		   const struct dir_location *where, int64_t sent_at, int64_t now);

/*
 * Creates or updates the inode from the attributes in a reply. `where` may be NULL. Returns true if
 * the inode now has that version, so that the rest of the reply may be cached with it.
 */
bool icache_update(struct locked_inode *locked, const fattr3 *attributes,
		   const struct dir_location *where, int64_t sent_at, int64_t now);

/*
 * Works like icache_update(), for attributes that another host was given. `age` is as in struct
 * meta_import.
 */
bool icache_import(struct locked_inode *locked, const fattr3 *attributes,
		   const struct dir_location *where, struct import_times times, int64_t age,
		   int64_t now);

/*
 * Records that the inode was found at `where`. Unless `keeps_other_names` is set, it no longer has
 * its earlier names.
 */
void icache_set_location(struct locked_inode *locked, const struct dir_location *where,
			 bool keeps_other_names, int64_t found_at);

/* Replaces the inode's ACL, and takes over the reference to `cached`, which may be NULL. */
void icache_set_acl(struct locked_inode *locked, struct cached_acl *cached);

/* Returns the inode's ACL, or NULL. */
const struct acl_value *icache_acl(const struct locked_inode *locked);

/* These work like inode_forget_access() and inode_forget_contents(), and also drop the ACL. */
void icache_forget_access(struct locked_inode *locked);
void icache_forget_contents(struct locked_inode *locked, int64_t now);

/*
 * Records that the object may have changed. Its names and link target survive if the next
 * attributes show the same version.
 */
void icache_mark_for_revalidation(struct locked_inode *locked, int64_t now);

/* Records that the object has changed in an unknown way. The inode keeps only its location. */
void icache_invalidate(struct locked_inode *locked, int64_t now);

/* Records that the object has changed, and frees its inode. */
void icache_forget(struct locked_inode *locked, int64_t now);

/* Frees an inode. The caller holds the lock of `shard`. */
void icache_remove(struct metacache *cache, struct icache_shard *shard, struct meta_inode *inode);

/* Returns true if a drop covers the inode, which then only waits to be freed. */
bool inode_was_dropped(const struct meta_inode *inode);

/* Stores the attributes without any check, and gives the NAS clock the evidence in them. */
void icache_set_attributes(struct locked_inode *locked, const fattr3 *attributes, int64_t sent_at,
			   int64_t now);

/* Moves inode->ctime_reached_at as far back as the current estimate of the NAS's clock allows. */
void inode_update_age(struct meta_inode *inode, struct nas_clock *clock, int64_t now);

/*
 * Returns when the attributes were last requested, or 0 if there are none, they need revalidation,
 * or a mutation is in flight.
 */
int64_t icache_checked_at(const struct locked_inode *locked);

/* Returns true if the attributes, and all that is cached with their version, may be served. */
bool icache_attrs_valid(const struct locked_inode *locked, int64_t now);

/* Returns true if, by the NAS's clock, the inode's version was at least `age` old at `at`. */
bool icache_has_age(const struct locked_inode *locked, int64_t age, int64_t at);

/*
 * A version has settled once no further change can get the same times. Only then is what was read
 * at `read_at` certain to belong to that version alone. The other two functions say whether names
 * and ACLs that were read then may be cached. All three need an inode.
 */
bool icache_is_settled(const struct locked_inode *locked, int64_t read_at);
bool icache_may_cache_names(const struct locked_inode *locked, int64_t read_at);
bool icache_may_cache_acl(const struct locked_inode *locked, int64_t read_at);

/* Returns the directory's names, or NULL if it has none. It frees names that have expired. */
struct names *icache_names(struct locked_inode *locked, int64_t now);

#endif
