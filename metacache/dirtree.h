/*
 * Where directories are in an export's tree. A place says which rule holds for a directory and the
 * files in it, and when they were last refreshed or dropped. So a rename, refresh or drop costs a
 * step for each directory below it, and none for the files. Any thread.
 */
#ifndef METACACHE_DIRTREE_H
#define METACACHE_DIRTREE_H

#include <pthread.h>
#include <sys/queue.h>

#include "metacache/hashtable.h"
#include "metacache/mem_account.h"
#include "metacache/metacache.h"

struct meta_dir {
	struct hashtable_item hash_item;
	uint64_t key; /* of its directory; 0 for those that have none */

	_Atomic(const struct meta_policy *) policy;
	_Atomic int64_t refreshed_at, dropped_at;
	_Atomic int64_t changed_at; /* until when others may have changed its directory unseen */
	_Atomic uint32_t refcount;
	_Atomic uint64_t digest[sizeof(struct path_digest) / sizeof(uint64_t)];

	/* Under the tree's lock. */
	struct meta_dir *parent;
	char *name; /* NULL for the root, and in limbo */
	LIST_HEAD(, meta_dir) children;
	LIST_ENTRY(meta_dir) siblings;
	const char *rule_path; /* a rule's path, if this is on the way to one: its first way_size
				  bytes */
	size_t rule_prefix_size;
};

struct dirtree {
	pthread_mutex_t lock;
	struct mem_account *account;
	struct hashtable dirs;
	struct meta_dir *root;          /* or NULL */
	struct meta_dir **mount_points; /* holds */
	size_t mount_point_count;

	struct meta_policy policy, strictest;
	struct subtree_rule *rules;
	size_t rule_count;

	/*
	 * Limbo is for whatever has no known place. It has the strictest rule, and any refresh or
	 * drop covers it. So it is with `linked`, but for the rule: these hold the files that have
	 * names in several directories, for each rule and then for the export.
	 */
	struct meta_dir disconnected, *hardlink_dirs;
	struct hardlink_set
		*hardlink_sets; /* the present one first; files may still be in the others */
};

/* Returns false if memory is short. */
bool dirtree_init(struct dirtree *tree, struct mem_account *account, struct meta_policy policy,
		  const struct subtree_rule *rules, size_t rule_count);
void dirtree_clear(struct dirtree *tree);

/* While no other thread reads a policy. Returns false, and changes nothing, if memory is short. */
bool dirtree_set_rules(struct dirtree *tree, struct meta_policy policy,
		       const struct subtree_rule *rules, size_t rule_count, int64_t now);

/* Returns false for lack of room. */
bool dirtree_set_root(struct dirtree *tree, uint64_t key);

/* Puts the root, and so all below it, in limbo. */
void dirtree_unset_root(struct dirtree *tree, int64_t now);

/*
 * Gives each a place at its path, unless it has one below the root. The directories on the way get
 * places with made-up keys, as their handles may be unknown. So a path can have several places.
 */
void dirtree_set_mount_points(struct dirtree *tree, const struct mount_point *points, size_t count,
			      int64_t now);

/*
 * Returns a hold of a directory's place, or NULL for lack of room. With a parent, it is now known
 * to be there, under that name; without, it stays where it was, or goes to limbo. What thereby
 * comes under another rule counts as refreshed at `found_at`.
 */
struct meta_dir *dirtree_attach(struct dirtree *tree, uint64_t key, struct meta_dir *parent,
				const char *name, size_t name_size, int64_t found_at);

/* Returns a hold, or NULL. */
struct meta_dir *dirtree_find(struct dirtree *tree, uint64_t key);

/* Returns false if it is in limbo, or the path does not fit. */
bool dirtree_path(struct dirtree *tree, uint64_t key, char *path, size_t size);

/* 0 if it has no parent that is a directory. */
uint64_t dirtree_parent_key(struct dirtree *tree, const struct meta_dir *dir);

/* The place, not held, of a file that was in one and has been found in another too. */
struct meta_dir *dirtree_hardlink_dir(struct dirtree *tree, const struct meta_dir *a,
				      const struct meta_dir *b);

/* Of the rule that has this policy, from 1; or 0. */
size_t dirtree_rule_number(const struct dirtree *tree, const struct meta_policy *policy);

struct path_digest dirtree_digest(const struct meta_dir *dir);

struct meta_dir *dirtree_hold(struct meta_dir *dir);
void dirtree_release(struct dirtree *tree, struct meta_dir *dir);

/* Marks all places at a directory's path and below it, and limbo, as refreshed or dropped. */
void dirtree_mark(struct dirtree *tree, uint64_t key, bool drop, int64_t now);

/* Marks a directory and its files, and limbo, as refreshed; but not the directories below it. */
void dirtree_mark_files(struct dirtree *tree, uint64_t key, int64_t now);

/*
 * A directory has been renamed into the one of `parent_key`. Marks it and all below it as
 * refreshed, and puts it in limbo unless it had that parent already.
 */
void dirtree_note_rename(struct dirtree *tree, uint64_t key, uint64_t parent_key, int64_t now);

/* Visits the places below the root, parents first, under the lock. */
void dirtree_visit(struct dirtree *tree, void (*visit)(void *context, const struct meta_dir *),
		   void *context);

#endif
