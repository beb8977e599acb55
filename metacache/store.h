/*
 * The nodes, in shards by handle, and the rule that keeps a late reply out. For metacache/ only. A
 * thread is at one spot at a time, and may take a tree's lock while there.
 *
 * Replies come in any order, so one is believed only if its object has not changed since the call
 * was sent. Guards know that, for objects without a node too. Many objects share a guard, which
 * costs no more than a miss.
 */
#ifndef METACACHE_STORE_H
#define METACACHE_STORE_H

#include "metacache/node.h"
#include "metacache/users.h"

#define STORE_SHARDS 256
#define STORE_GUARDS 64      /* of a shard */
#define STORE_MAX_VOLUMES 64 /* as many as a node can name */

struct guard {
	int64_t changed_at;
	uint32_t changing; /* mutations in flight */
};

struct shard {
	_Alignas(64) pthread_mutex_t lock;
	struct table nodes;
	size_t hand; /* the bucket at which eviction goes on */
	struct guard guards[STORE_GUARDS];
};

struct volume {
	struct metacache *cache;
	struct nas_clock *clock;
	uint32_t id;
	uint8_t number;
	_Atomic uint64_t root_key;
	_Atomic int64_t trust_limit;
	struct tree tree;
	struct users users;
	struct acl_refusal acl_refusal;
};

struct metacache {
	struct shard shards[STORE_SHARDS];
	struct volume *volumes[STORE_MAX_VOLUMES];
	size_t volume_count;
	struct room room;
	struct acls acls;
	_Atomic uint64_t files;
	_Atomic int64_t crowded_at;

	/* For eviction. */
	_Atomic unsigned hand;
	_Atomic uint32_t reuse_gap, reuse_gap_at; /* seconds */
};

/* One handle's spot in the store, locked. */
struct spot {
	struct volume *volume;
	struct room *room;
	nfs_fh3 handle;
	uint64_t key;
	struct shard *shard;
	struct guard *guard;
	struct node *node; /* or NULL */
};

/* A directory and a name, under which an object has been found. */
struct whereabouts {
	struct place *parent;
	const char *name;
	size_t size;
};

uint64_t store_key(const nfs_fh3 *handle);

struct spot store_enter(struct volume *volume, const nfs_fh3 *handle);

/* For the directory of a place. */
struct spot store_enter_directory(struct volume *volume, uint64_t key);
void store_leave(struct spot *spot);

/* Whether a reply to a call sent then may be believed. */
bool spot_is_calm(const struct spot *spot, int64_t sent_at);

/*
 * Makes the node, unless its subtree is not cached or there is no room. `where` may be NULL. It was
 * checked when the call was sent, and first seen now.
 */
bool spot_create(struct spot *spot, const fattr3 *attributes, const struct whereabouts *where,
		 int64_t sent_at, int64_t now);

/*
 * Takes in attributes from a reply. Returns true if the node now has that version, so that the rest
 * of the reply may be kept with it.
 */
bool spot_observe(struct spot *spot, const fattr3 *attributes, const struct whereabouts *where,
		  int64_t sent_at, int64_t now);

/* The node has been found there. Its other names, if it has any, are no longer. */
void spot_relocate(struct spot *spot, const struct whereabouts *where, bool keeps_other_names,
		   int64_t found_at);

/* Gives the node a hold of an ACL, or NULL, in place of the one that it has. */
void spot_set_acl(struct spot *spot, struct kept_acl *kept);

/* The node's ACL, or NULL. */
const struct acl *spot_acl(const struct spot *spot);

/* As those of node.h, and the ACL goes too. */
void spot_forget_answers(struct spot *spot);
void spot_forget_contents(struct spot *spot, int64_t now);

/* The object may have changed. Its next check says whether what the node has still holds. */
void spot_doubt(struct spot *spot, int64_t now);

/* The object has changed, and it is not known how. The node keeps only its place. */
void spot_invalidate(struct spot *spot, int64_t now);

void spot_forget(struct spot *spot, int64_t now);

/* Under the shard's lock. */
void store_remove(struct metacache *cache, struct shard *shard, struct node *node);
bool node_was_dropped(const struct node *node);

/* Gives the node these attributes, and tells the NAS's clock what they show. */
void spot_set_attributes(struct spot *spot, const fattr3 *attributes, int64_t sent_at, int64_t now);

/* Moves the node's `stamped_by` as far back as the NAS's clock now allows. */
void node_update_age(struct node *node, struct nas_clock *clock, int64_t now);

/* When the attributes were asked for; or 0 if there is cause to doubt them. */
int64_t spot_checked_at(const struct spot *spot);

/* Whether the attributes, and what belongs to their version, may be used without asking. */
bool spot_trusted(const struct spot *spot, int64_t now);

/*
 * These are about what was read then, of a spot that has a node. A version has settled once no
 * further change can get the same times, so that what is read of it is all that it will ever hold.
 */
bool spot_is_settled(const struct spot *spot, int64_t read_at);
bool spot_may_keep_names(const struct spot *spot, int64_t read_at);
bool spot_may_keep_acl(const struct spot *spot, int64_t read_at);

/* The directory's names, unless they have expired. May be NULL. */
struct names *spot_names(struct spot *spot, int64_t now);

#endif
