/*
 * The tree of an export's known directories. Any thread may call these functions.
 *
 * Every inode points to a struct meta_dir: a directory to its own, and a file to its parent's. The
 * meta_dir holds the policy that applies there, and the times of the last refresh and drop. An
 * inode compares its `checked_at` with those times when it is used. So a rename, refresh or drop
 * costs one step for each directory in the subtree, and nothing for the files.
 *
 * A directory is named by its key, which is handle_hash() of its handle. Each inode and each child
 * holds a reference, so a meta_dir can outlive the directory's own inode.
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
	uint64_t key; /* 0 for `disconnected` and `hardlink_dirs` */

	_Atomic(const struct meta_policy *) policy;
	_Atomic int64_t refreshed_at, dropped_at;
	_Atomic int64_t changed_at; /* until then, other hosts may have changed names unseen */
	_Atomic uint32_t refcount;
	uint32_t mount_count; /* references that mount points hold; under the tree's lock */
	_Atomic uint64_t digest[sizeof(struct path_digest) / sizeof(uint64_t)];

	/* The tree's lock protects the fields below. */
	struct meta_dir *parent;
	char *name; /* NULL for the root and for children of `disconnected` */
	LIST_HEAD(, meta_dir) children;
	LIST_ENTRY(meta_dir) siblings;
	/*
	 * If this directory is on the path of a rule, its own path is the first `rule_prefix_size`
	 * bytes of `rule_path`. Otherwise `rule_path` is NULL.
	 */
	const char *rule_path;
	size_t rule_prefix_size;
};

struct dirtree {
	pthread_mutex_t lock;
	struct mem_account *account;
	struct hashtable dirs;
	struct meta_dir *root; /* NULL until dirtree_set_root() */
	bool had_mount_points; /* so one path may have several meta_dirs */
	bool had_inner_mounts; /* one of them was not the root */

	struct meta_policy policy, strictest;
	struct subtree_rule *rules;
	size_t rule_count;

	/*
	 * `disconnected` is the parent of every object whose location is unknown. It has the
	 * strictest policy, and every refresh or drop covers it.
	 *
	 * `hardlink_dirs` hold the files that have names in several directories. There is one for
	 * each rule and a last one for the export. Each has the policy of its rule, and every
	 * refresh or drop covers these too.
	 */
	struct meta_dir disconnected, *hardlink_dirs;
	struct hardlink_set *hardlink_sets; /* the current set, then those of earlier rules */
};

/* Returns false if memory is short. */
bool dirtree_init(struct dirtree *tree, struct mem_account *account, struct meta_policy policy,
		  const struct subtree_rule *rules, size_t rule_count);
void dirtree_clear(struct dirtree *tree);

/*
 * Replaces the rules. No other thread may read a policy meanwhile. Returns false, and changes
 * nothing, if memory is short.
 */
bool dirtree_set_rules(struct dirtree *tree, struct meta_policy policy,
		       const struct subtree_rule *rules, size_t rule_count, int64_t now);

/* Does nothing if the root is already set. Returns false if memory is short. */
bool dirtree_set_root(struct dirtree *tree, uint64_t key);

/* Moves the root, with its subtree, under `disconnected`. */
void dirtree_unset_root(struct dirtree *tree, int64_t now);

/*
 * Attaches the directory `key` at `path`, unless a reply has shown where it lies, and keeps it in
 * the tree. The handles of its ancestors may be unknown, so those get synthetic ones. One path can
 * therefore have several meta_dirs. Returns false if there is no root, or if memory is short.
 */
bool dirtree_add_mount_point(struct dirtree *tree, uint64_t key, const char *path, int64_t now);

/* Undoes one addition. The directory stays at its path for as long as anything in it is cached. */
void dirtree_remove_mount_point(struct dirtree *tree, uint64_t key);

/* Returns the synthetic handle of `path`, in a tree whose root has the empty handle. */
struct handle dirtree_synthetic_handle(const char *path);

/*
 * Finds or creates the directory `key`, and returns a reference, or NULL if memory is short. With a
 * `parent`, the directory moves there under `name`. Without one it stays where it is, or starts
 * under `disconnected`. A subtree that changes its rule or parent counts as refreshed at
 * `found_at`.
 */
struct meta_dir *dirtree_attach(struct dirtree *tree, uint64_t key, struct meta_dir *parent,
				const char *name, size_t name_size, int64_t found_at);

/* Returns a reference, or NULL if the directory is unknown. */
struct meta_dir *dirtree_find(struct dirtree *tree, uint64_t key);

/*
 * Writes the path from the root, with a slash before each name. Returns false if the directory is
 * unknown or disconnected, or if the path does not fit.
 */
bool dirtree_path(struct dirtree *tree, uint64_t key, char *path, size_t size);

/*
 * Returns the key of the nearest mount point at or above `dir`, or else that of the root. Returns 0
 * if `dir` is disconnected and there is more than one answer.
 */
uint64_t dirtree_mount_key(struct dirtree *tree, const struct meta_dir *dir);

/* Returns 0 if `dir` is the root or a child of `disconnected`. */
uint64_t dirtree_parent_key(struct dirtree *tree, const struct meta_dir *dir);

/*
 * Returns the meta_dir for a file with names in both `a` and `b`, without taking a reference. That
 * is `disconnected` if their rules differ.
 */
struct meta_dir *dirtree_hardlink_dir(struct dirtree *tree, const struct meta_dir *a,
				      const struct meta_dir *b);

/* Returns the number, from 1, of the rule that `policy` points into, or 0 if it is not a rule's. */
size_t dirtree_rule_number(const struct dirtree *tree, const struct meta_policy *policy);

struct path_digest dirtree_digest(const struct meta_dir *dir);

/* These take and drop a reference. dirtree_release() accepts NULL. */
struct meta_dir *dirtree_hold(struct meta_dir *dir);
void dirtree_release(struct dirtree *tree, struct meta_dir *dir);

/*
 * Marks a subtree as refreshed, and with `drop` as dropped too. This covers every meta_dir that has
 * the same path, and all objects whose location is unknown.
 */
void dirtree_mark(struct dirtree *tree, uint64_t key, bool drop, int64_t now);

/* Like a refresh by dirtree_mark(), but of a directory's own files and no subdirectory. */
void dirtree_mark_files(struct dirtree *tree, uint64_t key, int64_t now);

/*
 * Records that another host renamed the directory `key` into `parent_key`. The subtree counts as
 * refreshed. If the parent is a new one, the subtree becomes disconnected.
 */
void dirtree_note_rename(struct dirtree *tree, uint64_t key, uint64_t parent_key, int64_t now);

/* Calls `visit` for the root and all below it, parents first, with the tree's lock held. */
void dirtree_visit(struct dirtree *tree, void (*visit)(void *context, const struct meta_dir *),
		   void *context);

#endif
