/*
 * The nodes, in shards by handle, and the rule that keeps a late reply out. For metacache/ only. A
 * thread is at one spot at a time, and may take a tree's lock while there.
 *
 * Replies come in any order, so one is believed only if its object has not changed since the call
 * was sent. Guards know that, for objects without a node too. Many objects share a guard, which
 * costs no more than a miss.
 */
#ifndef METACACHE_ICACHE_H
#define METACACHE_ICACHE_H

#include "metacache/inode.h"
#include "metacache/users.h"

#define ICACHE_SHARDS 256
#define ICACHE_TRACKERS 64       /* of a shard */
#define METACACHE_MAX_EXPORTS 64 /* as many as a node can name */

struct change_tracker {
	int64_t changed_at;
	uint32_t mutations; /* mutations in flight */
};

struct icache_shard {
	_Alignas(64) pthread_mutex_t lock;
	struct hashtable inodes;
	size_t evict_bucket; /* the bucket at which eviction goes on */
	struct change_tracker trackers[ICACHE_TRACKERS];
};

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

	/* For eviction. */
	_Atomic unsigned evict_shard;
	_Atomic uint32_t reuse_gap, reuse_gap_at; /* seconds */
};

/* One handle's spot in the store, locked. */
struct locked_inode {
	struct meta_export *export;
	struct mem_account *account;
	nfs_fh3 handle;
	uint64_t key;
	struct icache_shard *shard;
	struct change_tracker *tracker;
	struct meta_inode *inode; /* or NULL */
};

/* A directory and a name, under which an object has been found. */
struct dir_location {
	struct meta_dir *parent;
	const char *name;
	size_t size;
};

uint64_t icache_key(const nfs_fh3 *handle);

struct locked_inode icache_lock(struct meta_export *export, const nfs_fh3 *handle);

/* For the directory of a place. */
struct locked_inode icache_lock_dir(struct meta_export *export, uint64_t key);
void icache_unlock(struct locked_inode *locked);

/* Whether a reply to a call sent then may be believed. */
bool icache_unchanged_since(const struct locked_inode *locked, int64_t sent_at);

/*
 * Makes the node, unless its subtree is not cached or there is no room. `where` may be NULL. It was
 * checked when the call was sent, and first seen now.
 */
bool icache_create(struct locked_inode *locked, const fattr3 *attributes,
		   const struct dir_location *where, int64_t sent_at, int64_t now);

/*
 * Takes in attributes from a reply. Returns true if the node now has that version, so that the rest
 * of the reply may be kept with it.
 */
bool icache_update(struct locked_inode *locked, const fattr3 *attributes,
		   const struct dir_location *where, int64_t sent_at, int64_t now);

/* The node has been found there. Its other names, if it has any, are no longer. */
void icache_set_location(struct locked_inode *locked, const struct dir_location *where,
			 bool keeps_other_names, int64_t found_at);

/* Gives the node a hold of an ACL, or NULL, in place of the one that it has. */
void icache_set_acl(struct locked_inode *locked, struct cached_acl *cached);

/* The node's ACL, or NULL. */
const struct acl_value *icache_acl(const struct locked_inode *locked);

/* As those of node.h, and the ACL goes too. */
void icache_forget_access(struct locked_inode *locked);
void icache_forget_contents(struct locked_inode *locked, int64_t now);

/* The object may have changed. Its next check says whether what the node has still holds. */
void icache_mark_for_revalidation(struct locked_inode *locked, int64_t now);

/* The object has changed, and it is not known how. The node keeps only its place. */
void icache_invalidate(struct locked_inode *locked, int64_t now);

void icache_forget(struct locked_inode *locked, int64_t now);

/* Under the shard's lock. */
void icache_remove(struct metacache *cache, struct icache_shard *shard, struct meta_inode *inode);
bool inode_was_dropped(const struct meta_inode *inode);

/* Gives the node these attributes, and tells the NAS's clock what they show. */
void icache_set_attributes(struct locked_inode *locked, const fattr3 *attributes, int64_t sent_at,
			   int64_t now);

/* Moves the node's `stamped_by` as far back as the NAS's clock now allows. */
void inode_update_age(struct meta_inode *inode, struct nas_clock *clock, int64_t now);

/* When the attributes were asked for; or 0 if there is cause to doubt them. */
int64_t icache_checked_at(const struct locked_inode *locked);

/* Whether the attributes, and what belongs to their version, may be used without asking. */
bool icache_attrs_valid(const struct locked_inode *locked, int64_t now);

/*
 * These are about what was read then, of a spot that has a node. A version has settled once no
 * further change can get the same times, so that what is read of it is all that it will ever hold.
 */
bool icache_is_settled(const struct locked_inode *locked, int64_t read_at);
bool icache_may_cache_names(const struct locked_inode *locked, int64_t read_at);
bool icache_may_cache_acl(const struct locked_inode *locked, int64_t read_at);

/* The directory's names, unless they have expired. May be NULL. */
struct names *icache_names(struct locked_inode *locked, int64_t now);

#endif
