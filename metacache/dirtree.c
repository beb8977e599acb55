#include "metacache/dirtree.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "nfs/byteorder.h"

#define DIR_COST (mem_account_cost(sizeof(struct meta_dir)) + HASHTABLE_ITEM_COST)

/* A hardlink_set holds the `hardlink_dirs` of one set of rules. */
struct hardlink_set {
	struct hardlink_set *next;
	size_t count;
	struct meta_dir dirs[];
};

/* Probationary inodes share directories too, so no meta_dir counts as protected memory. */
static struct mem_owner
tree_owner(const struct dirtree *tree)
{
	return (struct mem_owner){ tree->account, true };
}

static uint64_t
hash_dir(const struct hashtable_item *item)
{
	return ((const struct meta_dir *)item)->key;
}

struct path_digest
dirtree_digest(const struct meta_dir *dir)
{
	uint64_t words[] = { dir->digest[0], dir->digest[1] };
	struct path_digest digest;

	memcpy(&digest, words, sizeof(digest));
	return digest;
}

static void
set_digest(struct meta_dir *dir, struct path_digest digest)
{
	uint64_t words[2];

	memcpy(words, &digest, sizeof(words));
	dir->digest[0] = words[0];
	dir->digest[1] = words[1];
}

size_t
dirtree_rule_number(const struct dirtree *tree, const struct meta_policy *policy)
{
	if (policy == &tree->policy || policy == &tree->strictest)
		return 0;
	return (size_t)((const char *)policy - (const char *)tree->rules) / sizeof(*tree->rules) +
	       1;
}

static void
free_rules(struct subtree_rule *rules, size_t count)
{
	for (size_t i = 0; rules != NULL && i < count; i++)
		free((char *)rules[i].path);
	free(rules);
}

static struct subtree_rule *
copy_rules(const struct subtree_rule *rules, size_t count)
{
	struct subtree_rule *copy = calloc(count + 1, sizeof(*copy));

	for (size_t i = 0; copy != NULL && i < count; i++) {
		copy[i] = (struct subtree_rule){ strdup(rules[i].path), rules[i].policy };
		if (copy[i].path == NULL) {
			free_rules(copy, i);
			return NULL;
		}
	}
	return copy;
}

/* The caller must free the old rules. */
static bool
install_rules(struct dirtree *tree, struct meta_policy policy, const struct subtree_rule *rules,
	      size_t count)
{
	struct hardlink_set *set = calloc(1, sizeof(*set) + (count + 1) * sizeof(struct meta_dir));
	struct subtree_rule *copy = set != NULL ? copy_rules(rules, count) : NULL;

	if (copy == NULL) {
		free(set);
		return false;
	}
	tree->rules = copy;
	tree->rule_count = count;
	tree->policy = tree->strictest = policy;
	for (size_t i = 0; i <= count; i++) {
		set->dirs[i] =
			(struct meta_dir){ .policy = i < count ? &copy[i].policy : &tree->policy,
					   .refcount = 1 };
		set_digest(&set->dirs[i], PATH_DIGEST_UNKNOWN);
		tree->strictest = policy_strictest(tree->strictest, *set->dirs[i].policy);
	}
	set->count = count + 1;
	set->next = tree->hardlink_sets;
	tree->hardlink_sets = set;
	tree->hardlink_dirs = set->dirs;
	return true;
}

bool
dirtree_init(struct dirtree *tree, struct mem_account *account, struct meta_policy policy,
	     const struct subtree_rule *rules, size_t rule_count)
{
	*tree = (struct dirtree){ .account = account,
				  .disconnected = { .policy = &tree->strictest, .refcount = 1 } };
	pthread_mutex_init(&tree->lock, NULL);
	set_digest(&tree->disconnected, PATH_DIGEST_UNKNOWN);
	return install_rules(tree, policy, rules, rule_count);
}

static void
remove_all_mount_points(struct dirtree *tree)
{
	for (size_t i = 0; i < tree->dirs.bucket_count; i++) {
		for (struct hashtable_item *item = tree->dirs.buckets[i]; item != NULL;) {
			const struct meta_dir *dir = (const struct meta_dir *)item;

			item = item->next;
			if (dir->mount_count > 0) {
				dirtree_remove_mount_point(tree, dir->key);
				item = tree->dirs.buckets[i]; /* its ancestors may be gone too */
			}
		}
	}
}

void
dirtree_clear(struct dirtree *tree)
{
	remove_all_mount_points(tree);
	dirtree_release(tree, tree->root);
	hashtable_clear(&tree->dirs);
	free_rules(tree->rules, tree->rule_count);
	for (struct hardlink_set *set = tree->hardlink_sets, *next; set != NULL; set = next) {
		next = set->next;
		free(set);
	}
	pthread_mutex_destroy(&tree->lock);
}

struct meta_dir *
dirtree_hold(struct meta_dir *dir)
{
	dir->refcount++;
	return dir;
}

static void
forget_name(struct dirtree *tree, struct meta_dir *dir)
{
	if (dir->name != NULL)
		mem_account_free(tree_owner(tree), dir->name, strlen(dir->name) + 1);
	dir->name = NULL;
}

static void
release_locked(struct dirtree *tree, struct meta_dir *dir)
{
	while (dir != NULL && --dir->refcount == 0) {
		struct meta_dir *parent = dir->parent;

		if (parent != NULL)
			LIST_REMOVE(dir, siblings);
		hashtable_remove(&tree->dirs, &dir->hash_item, dir->key);
		forget_name(tree, dir);
		free(dir);
		mem_account_uncharge(tree_owner(tree), DIR_COST);
		dir = parent;
	}
}

void
dirtree_release(struct dirtree *tree, struct meta_dir *dir)
{
	uint32_t refcount;

	if (dir == NULL)
		return;
	refcount = dir->refcount;

	/* Drop the last reference under the lock, so that no thread finds a freed `dir`. */
	while (refcount > 1)
		if (atomic_compare_exchange_weak(&dir->refcount, &refcount, refcount - 1))
			return;
	pthread_mutex_lock(&tree->lock);
	release_locked(tree, dir);
	pthread_mutex_unlock(&tree->lock);
}

/* Returns the directory after `dir` in a pre-order walk of the subtree `top`, or NULL. */
static struct meta_dir *
next_in_subtree(struct meta_dir *dir, const struct meta_dir *top)
{
	if (!LIST_EMPTY(&dir->children))
		return LIST_FIRST(&dir->children);
	for (; dir != top; dir = dir->parent)
		if (LIST_NEXT(dir, siblings) != NULL)
			return LIST_NEXT(dir, siblings);
	return NULL;
}

/* If `path` begins with the path of `parent` and then `name`, returns that size; else 0. */
static size_t
match_component(const char *path, const struct meta_dir *parent, const char *name)
{
	size_t size = parent->rule_prefix_size;

	if (strncmp(path, parent->rule_path, size) != 0 || (size > 0 && path[size++] != '/') ||
	    strncmp(path + size, name, strlen(name)) != 0)
		return 0;
	size += strlen(name);
	return path[size] == '\0' || path[size] == '/' ? size : 0;
}

/* Gives `dir` the policy of the rule at its own path, or else that of its parent. */
static void
assign_rule(struct dirtree *tree, struct meta_dir *dir)
{
	const struct meta_dir *parent = dir->parent;
	const struct meta_policy *policy = parent != NULL ? parent->policy : &tree->policy;

	dir->rule_path = parent == NULL ? "" : NULL;
	dir->rule_prefix_size = 0;
	for (size_t i = 0; i < tree->rule_count && (parent == NULL || parent->rule_path != NULL);
	     i++) {
		const char *path = tree->rules[i].path;
		size_t size = parent != NULL && dir->name != NULL
				      ? match_component(path, parent, dir->name)
				      : 0;

		if (size > 0) {
			dir->rule_path = path;
			dir->rule_prefix_size = size;
		}
		if ((size > 0 || parent == NULL) && path[size] == '\0')
			policy = &tree->rules[i].policy;
	}
	dir->policy = policy;
}

static struct path_digest
compute_digest(const struct meta_dir *dir)
{
	if (dir->parent == NULL)
		return (struct path_digest){ 0 };
	if (dir->name == NULL)
		return PATH_DIGEST_UNKNOWN;
	return path_digest_of_child(dirtree_digest(dir->parent), dir->name, strlen(dir->name));
}

/*
 * Gives `dir` a new parent and name, and updates the policies and digests of its subtree. `parent`
 * is NULL for the root. If there is no memory for the name, `dir` becomes disconnected.
 */
static void
move_dir(struct dirtree *tree, struct meta_dir *dir, struct meta_dir *parent, const char *name,
	 size_t size, int64_t found_at)
{
	struct meta_dir *old_parent = dir->parent;

	forget_name(tree, dir);
	if (name != NULL) {
		size = strnlen(name, size);
		dir->name = mem_account_alloc(tree_owner(tree), size + 1);
		if (dir->name != NULL)
			*(char *)mempcpy(dir->name, name, size) = '\0';
		else
			parent = &tree->disconnected;
	}
	if (old_parent != NULL)
		LIST_REMOVE(dir, siblings);
	dir->parent = parent;
	if (parent != NULL) {
		dirtree_hold(parent);
		LIST_INSERT_HEAD(&parent->children, dir, siblings);
	}
	for (struct meta_dir *below = dir; below != NULL; below = next_in_subtree(below, dir)) {
		const struct meta_policy *old = below->policy;

		assign_rule(tree, below);
		set_digest(below, compute_digest(below));
		/*
		 * Attributes that aged under one rule must not gain the TTL of another. Also, the
		 * subtree may already have been under its new parent when that was last refreshed
		 * or dropped.
		 */
		if (old != NULL && old != &tree->strictest &&
		    (old != below->policy || parent != old_parent))
			below->refreshed_at = MAX(below->refreshed_at, found_at);
	}
	release_locked(tree, old_parent);
}

static struct meta_dir *
find_locked(struct dirtree *tree, uint64_t key)
{
	struct hashtable_item *item = hashtable_find(&tree->dirs, key, hash_dir);

	return item != NULL ? dirtree_hold((struct meta_dir *)item) : NULL;
}

struct meta_dir *
dirtree_find(struct dirtree *tree, uint64_t key)
{
	struct meta_dir *dir;

	pthread_mutex_lock(&tree->lock);
	dir = find_locked(tree, key);
	pthread_mutex_unlock(&tree->lock);
	return dir;
}

/*
 * Returns a reference, or NULL. A new directory starts disconnected. It inherits the refresh and
 * drop times of `parent`, because the reply that names it may be older than those.
 */
static struct meta_dir *
find_or_create(struct dirtree *tree, uint64_t key, const struct meta_dir *parent)
{
	struct meta_dir *dir = find_locked(tree, key);

	if (dir != NULL || !mem_account_charge(tree_owner(tree), DIR_COST))
		return dir;
	dir = calloc(1, sizeof(*dir));
	if (dir == NULL || !hashtable_insert(&tree->dirs, &dir->hash_item, key, hash_dir)) {
		free(dir);
		mem_account_uncharge(tree_owner(tree), DIR_COST);
		return NULL;
	}
	dir->key = key;
	dir->refcount = 1;
	dir->refreshed_at = parent->refreshed_at;
	dir->dropped_at = parent->dropped_at;
	move_dir(tree, dir, &tree->disconnected, NULL, 0, 0);
	return dir;
}

bool
dirtree_set_root(struct dirtree *tree, uint64_t key)
{
	bool rooted;

	pthread_mutex_lock(&tree->lock);
	if (tree->root == NULL &&
	    (tree->root = find_or_create(tree, key, &tree->disconnected)) != NULL)
		move_dir(tree, tree->root, NULL, NULL, 0, 0);
	rooted = tree->root != NULL;
	pthread_mutex_unlock(&tree->lock);
	return rooted;
}

void
dirtree_unset_root(struct dirtree *tree, int64_t now)
{
	pthread_mutex_lock(&tree->lock);
	if (tree->root != NULL) {
		move_dir(tree, tree->root, &tree->disconnected, NULL, 0, now);
		release_locked(tree, tree->root);
		tree->root = NULL;
	}
	pthread_mutex_unlock(&tree->lock);
}

uint64_t
dirtree_parent_key(struct dirtree *tree, const struct meta_dir *dir)
{
	uint64_t key;

	pthread_mutex_lock(&tree->lock);
	key = dir->parent != NULL ? dir->parent->key : 0;
	pthread_mutex_unlock(&tree->lock);
	return key;
}

uint64_t
dirtree_mount_key(struct dirtree *tree, const struct meta_dir *dir)
{
	uint64_t key;

	pthread_mutex_lock(&tree->lock);
	while (dir->mount_count == 0 && dir->parent != NULL)
		dir = dir->parent;
	key = dir->key == 0 && !tree->had_inner_mounts && tree->root != NULL ? tree->root->key
									     : dir->key;
	pthread_mutex_unlock(&tree->lock);
	return key;
}

bool
dirtree_path(struct dirtree *tree, uint64_t key, char *path, size_t size)
{
	char *start = path + size - 1;
	struct meta_dir *start_dir, *dir;
	bool rooted;

	*start = '\0';
	pthread_mutex_lock(&tree->lock);
	start_dir = find_locked(tree, key);
	for (dir = start_dir;
	     dir != NULL && dir->name != NULL && strlen(dir->name) < (size_t)(start - path);
	     dir = dir->parent) {
		start -= strlen(dir->name) + 1;
		*start = '/';
		memcpy(start + 1, dir->name, strlen(dir->name));
	}
	rooted = dir != NULL && dir == tree->root;
	release_locked(tree, start_dir);
	pthread_mutex_unlock(&tree->lock);
	memmove(path, start, strlen(start) + 1);
	return rooted;
}

static bool
has_parent_and_name(const struct meta_dir *dir, const struct meta_dir *parent, const char *name,
		    size_t size)
{
	return dir->parent == parent && dir->name != NULL && strlen(dir->name) == size &&
	       memcmp(dir->name, name, size) == 0;
}

static bool
is_in_subtree(const struct meta_dir *dir, const struct meta_dir *top)
{
	while (dir != NULL && dir != top)
		dir = dir->parent;
	return dir != NULL;
}

static uint64_t
key_of(const struct handle *handle)
{
	nfs_fh3 view = handle_view(handle);

	return handle_hash(&view);
}

/* All hosts make up the same handle, so an invalidation can carry it. */
static struct handle
synthetic_child(uint64_t parent_key, const char *name, size_t size)
{
	struct handle handle = { .size = 2 * sizeof(uint64_t) };

	put_be64(put_be64((char *)handle.data, parent_key), XXH3_64bits(name, size));
	return handle;
}

static uint64_t
synthetic_key(const struct meta_dir *parent, const char *name, size_t size)
{
	struct handle handle = synthetic_child(parent->key, name, size);

	return key_of(&handle);
}

struct meta_dir *
dirtree_attach(struct dirtree *tree, uint64_t key, struct meta_dir *parent, const char *name,
	       size_t name_size, int64_t found_at)
{
	struct meta_dir *dir;

	pthread_mutex_lock(&tree->lock);
	dir = find_or_create(tree, key, parent != NULL ? parent : &tree->disconnected);
	if (dir != NULL && parent != NULL && dir != parent && dir != tree->root &&
	    !has_parent_and_name(dir, parent, name, name_size)) {
		/* Another host has swapped the two. Disconnect `parent` to avoid a cycle. */
		if (is_in_subtree(parent, dir))
			move_dir(tree, parent, &tree->disconnected, NULL, 0, found_at);
		move_dir(tree, dir, parent, name, name_size, found_at);
		/* A snapshot also restores the directories of mount points that were removed. */
		if (parent == tree->root && key == synthetic_key(parent, name, name_size))
			tree->had_mount_points = true;
	}
	pthread_mutex_unlock(&tree->lock);
	return dir;
}

struct handle
dirtree_synthetic_handle(const char *path)
{
	struct handle handle = { 0 };

	while (*path != '\0') {
		size_t size = strcspn(path, "/");

		handle = synthetic_child(key_of(&handle), path, size);
		path += size + (path[size] == '/');
	}
	return handle;
}

/*
 * Returns true if `dir` lies below the root in a directory that the NAS has named. Any other place
 * may be left from an earlier mount point, and the NAS may have moved that export since.
 */
static bool
has_real_parent(const struct dirtree *tree, const struct meta_dir *dir)
{
	const struct meta_dir *parent = dir->parent;

	return parent != tree->root && is_in_subtree(parent, tree->root) &&
	       parent->key != synthetic_key(parent->parent, parent->name, strlen(parent->name));
}

bool
dirtree_add_mount_point(struct dirtree *tree, uint64_t key, const char *path, int64_t now)
{
	struct meta_dir *dir;

	pthread_mutex_lock(&tree->lock);
	dir = tree->root != NULL ? dirtree_hold(tree->root) : NULL;
	for (const char *name = path; *name != '\0' && dir != NULL;) {
		size_t size = strcspn(name, "/");
		bool is_last = name[size] == '\0';
		struct meta_dir *parent = dir;

		dir = find_or_create(tree, is_last ? key : synthetic_key(parent, name, size),
				     parent);
		if (dir != NULL && !has_parent_and_name(dir, parent, name, size) &&
		    !has_real_parent(tree, dir) && !is_in_subtree(parent, dir))
			move_dir(tree, dir, parent, name, size, now);
		release_locked(tree, parent);
		name += size + !is_last;
	}
	if (dir != NULL)
		dir->mount_count++;
	tree->had_mount_points = true;
	tree->had_inner_mounts |= *path != '\0';
	pthread_mutex_unlock(&tree->lock);
	return dir != NULL;
}

void
dirtree_remove_mount_point(struct dirtree *tree, uint64_t key)
{
	struct meta_dir *dir;

	pthread_mutex_lock(&tree->lock);
	dir = (struct meta_dir *)hashtable_find(&tree->dirs, key, hash_dir);
	assert(dir != NULL && dir->mount_count > 0);
	dir->mount_count--;
	release_locked(tree, dir);
	pthread_mutex_unlock(&tree->lock);
}

struct meta_dir *
dirtree_hardlink_dir(struct dirtree *tree, const struct meta_dir *a, const struct meta_dir *b)
{
	const struct meta_policy *policy = a->policy;

	for (size_t i = 0; i <= tree->rule_count && policy == b->policy; i++)
		if (tree->hardlink_dirs[i].policy == policy)
			return &tree->hardlink_dirs[i];
	return &tree->disconnected;
}

static void
mark_subtree(struct meta_dir *top, bool drop, int64_t now)
{
	for (struct meta_dir *dir = top; dir != NULL; dir = next_in_subtree(dir, top)) {
		dir->refreshed_at = MAX(dir->refreshed_at, now);
		if (drop)
			dir->dropped_at = MAX(dir->dropped_at, now);
	}
}

static void
mark_disconnected(struct dirtree *tree, bool drop, int64_t now)
{
	mark_subtree(&tree->disconnected, drop, now);
	for (struct hardlink_set *set = tree->hardlink_sets; set != NULL; set = set->next)
		for (size_t i = 0; i < set->count; i++)
			mark_subtree(&set->dirs[i], drop, now);
}

/*
 * Marks the subtree of every meta_dir at `path`, which has a slash before each name. With mount
 * points there can be several.
 */
static void
mark_path(struct dirtree *tree, const char *path, bool drop, int64_t now)
{
	struct meta_dir *parent = tree->root, *dir = LIST_FIRST(&parent->children);

	while (dir != NULL || parent != tree->root) {
		size_t size;
		bool matches;

		if (dir == NULL) {
			path -= 1 + strlen(parent->name);
			dir = LIST_NEXT(parent, siblings);
			parent = parent->parent;
			continue;
		}
		size = strlen(dir->name);
		matches = strncmp(path + 1, dir->name, size) == 0;
		if (matches && path[1 + size] == '/') {
			path += 1 + size;
			parent = dir;
			dir = LIST_FIRST(&parent->children);
			continue;
		}
		if (matches && path[1 + size] == '\0')
			mark_subtree(dir, drop, now);
		dir = LIST_NEXT(dir, siblings);
	}
}

void
dirtree_mark(struct dirtree *tree, uint64_t key, bool drop, int64_t now)
{
	char path[PATH_MAX];
	bool has_path = dirtree_path(tree, key, path, sizeof(path)) && path[0] != '\0';
	struct meta_dir *top;

	pthread_mutex_lock(&tree->lock);
	top = find_locked(tree, key);
	if (top != NULL)
		mark_subtree(top, drop, now);
	if (has_path && tree->root != NULL && tree->had_mount_points)
		mark_path(tree, path, drop, now);
	release_locked(tree, top);
	mark_disconnected(tree, drop, now);
	pthread_mutex_unlock(&tree->lock);
}

void
dirtree_mark_files(struct dirtree *tree, uint64_t key, int64_t now)
{
	struct meta_dir *dir;

	pthread_mutex_lock(&tree->lock);
	dir = find_locked(tree, key);
	if (dir != NULL)
		dir->refreshed_at = MAX(dir->refreshed_at, now);
	release_locked(tree, dir);
	mark_disconnected(tree, false, now);
	pthread_mutex_unlock(&tree->lock);
}

void
dirtree_note_rename(struct dirtree *tree, uint64_t key, uint64_t parent_key, int64_t now)
{
	struct meta_dir *dir;

	pthread_mutex_lock(&tree->lock);
	dir = find_locked(tree, key);
	if (dir != NULL) {
		if (dir->parent != NULL && dir->parent->key != parent_key)
			move_dir(tree, dir, &tree->disconnected, NULL, 0, now);
		mark_subtree(dir, false, now);
	}
	release_locked(tree, dir);
	pthread_mutex_unlock(&tree->lock);
}

void
dirtree_visit(struct dirtree *tree, void (*visit)(void *context, const struct meta_dir *),
	      void *context)
{
	pthread_mutex_lock(&tree->lock);
	for (struct meta_dir *dir = tree->root; dir != NULL; dir = next_in_subtree(dir, tree->root))
		visit(context, dir);
	pthread_mutex_unlock(&tree->lock);
}

static bool
has_rules(const struct dirtree *tree, struct meta_policy policy, const struct subtree_rule *rules,
	  size_t count)
{
	bool same = count == tree->rule_count && policy_equal(policy, tree->policy);

	for (size_t i = 0; same && i < count; i++)
		same = strcmp(rules[i].path, tree->rules[i].path) == 0 &&
		       policy_equal(rules[i].policy, tree->rules[i].policy);
	return same;
}

/* Frees the unused sets of earlier rules. Files still in one get the strictest new policy. */
static void
retire_hardlink_sets(struct dirtree *tree)
{
	for (struct hardlink_set **at = &tree->hardlink_sets->next, *set; (set = *at) != NULL;) {
		bool in_use = false;

		for (size_t i = 0; i < set->count; i++) {
			set->dirs[i].policy = &tree->strictest;
			in_use |= set->dirs[i].refcount > 1;
		}
		if (in_use) {
			at = &set->next;
		} else {
			*at = set->next;
			free(set);
		}
	}
}

bool
dirtree_set_rules(struct dirtree *tree, struct meta_policy policy, const struct subtree_rule *rules,
		  size_t rule_count, int64_t now)
{
	struct subtree_rule *old_rules = tree->rules;
	struct meta_policy old_policy = tree->policy;
	size_t old_count = tree->rule_count;
	bool installed;

	if (has_rules(tree, policy, rules, rule_count))
		return true;
	pthread_mutex_lock(&tree->lock);
	if ((installed = install_rules(tree, policy, rules, rule_count))) {
		for (struct meta_dir *dir = tree->root; dir != NULL;
		     dir = next_in_subtree(dir, tree->root)) {
			struct meta_policy previous =
				dir->policy == &tree->policy ? old_policy : *dir->policy;

			assign_rule(tree, dir);
			/* What aged under one rule must not gain the longer TTL of another. */
			if (!policy_equal(policy_strictest(previous, *dir->policy), *dir->policy))
				dir->refreshed_at = MAX(dir->refreshed_at, now);
		}
		retire_hardlink_sets(tree);
		mark_disconnected(tree, false, now);
		free_rules(old_rules, old_count);
	}
	pthread_mutex_unlock(&tree->lock);
	return installed;
}
