#include "metacache/places.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#define PLACE_COST (room_cost(sizeof(struct place)) + TABLE_ITEM_COST)

struct linked_set {
	struct linked_set *next;
	size_t count;
	struct place places[];
};

/* A place lasts as long as anything in it does, resident or not. */
static struct tenant
tenant_of(const struct tree *tree)
{
	return (struct tenant){ tree->room, true };
}

static uint64_t
hash_place(const struct table_link *link)
{
	return ((const struct place *)link)->key;
}

struct lineage
place_lineage(const struct place *place)
{
	uint64_t words[] = { place->lineage[0], place->lineage[1] };
	struct lineage lineage;

	memcpy(&lineage, words, sizeof(lineage));
	return lineage;
}

static void
set_lineage(struct place *place, struct lineage lineage)
{
	uint64_t words[2];

	memcpy(words, &lineage, sizeof(words));
	place->lineage[0] = words[0];
	place->lineage[1] = words[1];
}

size_t
tree_rule_number(const struct tree *tree, const struct policy *policy)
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

/* The old rules are the caller's to free. */
static bool
take_rules(struct tree *tree, struct policy policy, const struct subtree_rule *rules, size_t count)
{
	struct linked_set *set = calloc(1, sizeof(*set) + (count + 1) * sizeof(struct place));
	struct subtree_rule *copy = set != NULL ? copy_rules(rules, count) : NULL;

	if (copy == NULL) {
		free(set);
		return false;
	}
	tree->rules = copy;
	tree->rule_count = count;
	tree->policy = tree->strictest = policy;
	for (size_t i = 0; i <= count; i++) {
		set->places[i] =
			(struct place){ .policy = i < count ? &copy[i].policy : &tree->policy,
					.holds = 1 };
		set_lineage(&set->places[i], LINEAGE_UNKNOWN);
		tree->strictest = policy_strictest(tree->strictest, *set->places[i].policy);
	}
	set->count = count + 1;
	set->next = tree->linked_sets;
	tree->linked_sets = set;
	tree->linked = set->places;
	return true;
}

bool
tree_init(struct tree *tree, struct room *room, struct policy policy,
	  const struct subtree_rule *rules, size_t rule_count)
{
	*tree = (struct tree){ .room = room, .limbo = { .policy = &tree->strictest, .holds = 1 } };
	pthread_mutex_init(&tree->lock, NULL);
	set_lineage(&tree->limbo, LINEAGE_UNKNOWN);
	return take_rules(tree, policy, rules, rule_count);
}

void
tree_clear(struct tree *tree)
{
	tree_set_mount_points(tree, NULL, 0, 0);
	if (tree->root != NULL)
		place_release(tree, tree->root);
	table_clear(&tree->places);
	free_rules(tree->rules, tree->rule_count);
	for (struct linked_set *set = tree->linked_sets, *next; set != NULL; set = next) {
		next = set->next;
		free(set);
	}
	pthread_mutex_destroy(&tree->lock);
}

struct place *
place_hold(struct place *place)
{
	place->holds++;
	return place;
}

static void
forget_name(struct tree *tree, struct place *place)
{
	if (place->name != NULL)
		place->name = room_resize(tenant_of(tree), place->name, strlen(place->name) + 1, 0);
}

static void
release_locked(struct tree *tree, struct place *place)
{
	while (place != NULL && --place->holds == 0) {
		struct place *parent = place->parent;

		if (parent != NULL)
			LIST_REMOVE(place, siblings);
		table_remove(&tree->places, &place->link, place->key);
		forget_name(tree, place);
		free(place);
		room_give(tenant_of(tree), PLACE_COST);
		place = parent;
	}
}

void
place_release(struct tree *tree, struct place *place)
{
	uint32_t holds = place->holds;

	/* The last hold goes under the lock, or another thread could find the place as it dies. */
	while (holds > 1)
		if (atomic_compare_exchange_weak(&place->holds, &holds, holds - 1))
			return;
	pthread_mutex_lock(&tree->lock);
	release_locked(tree, place);
	pthread_mutex_unlock(&tree->lock);
}

/* The next in a walk of `top` and all below it, parents first. */
static struct place *
next_below(struct place *place, const struct place *top)
{
	if (!LIST_EMPTY(&place->children))
		return LIST_FIRST(&place->children);
	for (; place != top; place = place->parent)
		if (LIST_NEXT(place, siblings) != NULL)
			return LIST_NEXT(place, siblings);
	return NULL;
}

/* If the path goes on from the parent's with this name, returns its size so far; else 0. */
static size_t
follow(const char *path, const struct place *parent, const char *name)
{
	size_t size = parent->way_size;

	if (strncmp(path, parent->way, size) != 0 || (size > 0 && path[size++] != '/') ||
	    strncmp(path + size, name, strlen(name)) != 0)
		return 0;
	size += strlen(name);
	return path[size] == '\0' || path[size] == '/' ? size : 0;
}

static void
find_rule(struct tree *tree, struct place *place)
{
	const struct place *parent = place->parent;
	const struct policy *policy = parent != NULL ? parent->policy : &tree->policy;

	place->way = parent == NULL ? "" : NULL;
	place->way_size = 0;
	for (size_t i = 0; i < tree->rule_count && (parent == NULL || parent->way != NULL); i++) {
		const char *path = tree->rules[i].path;
		size_t size = parent != NULL && place->name != NULL
				      ? follow(path, parent, place->name)
				      : 0;

		if (size > 0) {
			place->way = path;
			place->way_size = size;
		}
		if ((size > 0 || parent == NULL) && path[size] == '\0')
			policy = &tree->rules[i].policy;
	}
	place->policy = policy;
}

static struct lineage
find_lineage(const struct place *place)
{
	if (place->parent == NULL)
		return (struct lineage){ 0 };
	if (place->name == NULL)
		return LINEAGE_UNKNOWN;
	return lineage_of_child(place_lineage(place->parent), place->name, strlen(place->name));
}

/* The root has no parent. A place whose name finds no room goes to limbo. */
static void
move(struct tree *tree, struct place *place, struct place *parent, const char *name, size_t size,
     int64_t found_at)
{
	struct place *old_parent = place->parent;

	forget_name(tree, place);
	if (name != NULL) {
		size = strnlen(name, size);
		place->name = room_resize(tenant_of(tree), NULL, 0, size + 1);
		if (place->name != NULL)
			*(char *)mempcpy(place->name, name, size) = '\0';
		else
			parent = &tree->limbo;
	}
	if (old_parent != NULL)
		LIST_REMOVE(place, siblings);
	place->parent = parent;
	if (parent != NULL) {
		place_hold(parent);
		LIST_INSERT_HEAD(&parent->children, place, siblings);
	}
	for (struct place *below = place; below != NULL; below = next_below(below, place)) {
		const struct policy *old = below->policy;

		find_rule(tree, below);
		set_lineage(below, find_lineage(below));
		/*
		 * What was left to age under one rule must not gain the trust of another. And it
		 * may have been here already when its new parent was refreshed or dropped.
		 */
		if (old != NULL && old != &tree->strictest &&
		    (old != below->policy || parent != old_parent))
			below->refreshed_at = MAX(below->refreshed_at, found_at);
	}
	release_locked(tree, old_parent);
}

static struct place *
find_locked(struct tree *tree, uint64_t key)
{
	struct table_link *link = table_chain(&tree->places, key);

	while (link != NULL && hash_place(link) != key)
		link = link->next;
	return link != NULL ? place_hold((struct place *)link) : NULL;
}

struct place *
tree_find(struct tree *tree, uint64_t key)
{
	struct place *place;

	pthread_mutex_lock(&tree->lock);
	place = find_locked(tree, key);
	pthread_mutex_unlock(&tree->lock);
	return place;
}

/* It takes its neighbour's times, as a reply from before a refresh may be what brings it. */
static struct place *
find_or_make(struct tree *tree, uint64_t key, const struct place *neighbour)
{
	struct place *place = find_locked(tree, key);

	if (place != NULL || !room_take(tenant_of(tree), PLACE_COST))
		return place;
	place = calloc(1, sizeof(*place));
	if (place == NULL || !table_insert(&tree->places, &place->link, key, hash_place)) {
		free(place);
		room_give(tenant_of(tree), PLACE_COST);
		return NULL;
	}
	place->key = key;
	place->holds = 1;
	place->refreshed_at = neighbour->refreshed_at;
	place->dropped_at = neighbour->dropped_at;
	move(tree, place, &tree->limbo, NULL, 0, 0);
	return place;
}

bool
tree_set_root(struct tree *tree, uint64_t key)
{
	bool rooted;

	pthread_mutex_lock(&tree->lock);
	if (tree->root == NULL && (tree->root = find_or_make(tree, key, &tree->limbo)) != NULL)
		move(tree, tree->root, NULL, NULL, 0, 0);
	rooted = tree->root != NULL;
	pthread_mutex_unlock(&tree->lock);
	return rooted;
}

void
tree_unset_root(struct tree *tree, int64_t now)
{
	pthread_mutex_lock(&tree->lock);
	if (tree->root != NULL) {
		move(tree, tree->root, &tree->limbo, NULL, 0, now);
		release_locked(tree, tree->root);
		tree->root = NULL;
	}
	pthread_mutex_unlock(&tree->lock);
}

uint64_t
tree_parent_key(struct tree *tree, const struct place *place)
{
	uint64_t key;

	pthread_mutex_lock(&tree->lock);
	key = place->parent != NULL ? place->parent->key : 0;
	pthread_mutex_unlock(&tree->lock);
	return key;
}

bool
tree_path(struct tree *tree, uint64_t key, char *path, size_t size)
{
	char *start = path + size - 1;
	struct place *own, *place;
	bool rooted;

	*start = '\0';
	pthread_mutex_lock(&tree->lock);
	own = find_locked(tree, key);
	for (place = own;
	     place != NULL && place->name != NULL && strlen(place->name) < (size_t)(start - path);
	     place = place->parent) {
		start -= strlen(place->name) + 1;
		*start = '/';
		memcpy(start + 1, place->name, strlen(place->name));
	}
	rooted = place != NULL && place == tree->root;
	release_locked(tree, own);
	pthread_mutex_unlock(&tree->lock);
	memmove(path, start, strlen(start) + 1);
	return rooted;
}

static bool
is_at(const struct place *place, const struct place *parent, const char *name, size_t size)
{
	return place->parent == parent && place->name != NULL && strlen(place->name) == size &&
	       memcmp(place->name, name, size) == 0;
}

static bool
lies_below(const struct place *place, const struct place *top)
{
	while (place != NULL && place != top)
		place = place->parent;
	return place != NULL;
}

struct place *
tree_settle(struct tree *tree, uint64_t key, struct place *parent, const char *name,
	    size_t name_size, int64_t found_at)
{
	struct place *place;

	pthread_mutex_lock(&tree->lock);
	place = find_or_make(tree, key, parent != NULL ? parent : &tree->limbo);
	if (place != NULL && parent != NULL && place != parent && place != tree->root &&
	    !is_at(place, parent, name, name_size)) {
		/* Another host has turned the two around, so the parent is not where we thought. */
		if (lies_below(parent, place))
			move(tree, parent, &tree->limbo, NULL, 0, found_at);
		move(tree, place, parent, name, name_size, found_at);
	}
	pthread_mutex_unlock(&tree->lock);
	return place;
}

/* Returns a hold, or NULL for lack of room. */
static struct place *
place_mount_point(struct tree *tree, const struct mount_point *point, int64_t now)
{
	struct place *place = place_hold(tree->root);

	for (const char *name = point->path; *name != '\0' && place != NULL;) {
		size_t size = strcspn(name, "/");
		bool is_last = name[size] == '\0';
		struct place *parent = place;

		place = find_or_make(
			tree, is_last ? point->key : XXH3_64bits_withSeed(name, size, parent->key),
			parent);
		if (place != NULL && !lies_below(place, tree->root) && !lies_below(parent, place))
			move(tree, place, parent, name, size, now);
		release_locked(tree, parent);
		name += size + !is_last;
	}
	return place;
}

void
tree_set_mount_points(struct tree *tree, const struct mount_point *points, size_t count,
		      int64_t now)
{
	struct place **places = count > 0 ? calloc(count, sizeof(struct place *)) : NULL;
	size_t placed = 0;

	pthread_mutex_lock(&tree->lock);
	for (size_t i = 0; i < count && places != NULL && tree->root != NULL; i++)
		if ((places[placed] = place_mount_point(tree, &points[i], now)) != NULL)
			placed++;
	for (size_t i = 0; i < tree->mount_point_count; i++)
		release_locked(tree, tree->mount_points[i]);
	free(tree->mount_points);
	tree->mount_points = places;
	tree->mount_point_count = placed;
	pthread_mutex_unlock(&tree->lock);
}

struct place *
tree_common_place(struct tree *tree, const struct place *a, const struct place *b)
{
	const struct policy *policy = a->policy;

	for (size_t i = 0; i <= tree->rule_count && policy == b->policy; i++)
		if (tree->linked[i].policy == policy)
			return &tree->linked[i];
	return &tree->limbo;
}

static void
mark_below(struct place *top, bool drop, int64_t now)
{
	for (struct place *place = top; place != NULL; place = next_below(place, top)) {
		place->refreshed_at = MAX(place->refreshed_at, now);
		if (drop)
			place->dropped_at = MAX(place->dropped_at, now);
	}
}

static void
mark_unplaced(struct tree *tree, bool drop, int64_t now)
{
	mark_below(&tree->limbo, drop, now);
	for (struct linked_set *set = tree->linked_sets; set != NULL; set = set->next)
		for (size_t i = 0; i < set->count; i++)
			mark_below(&set->places[i], drop, now);
}

/* Marks every place at a path that has a slash before each name, and all below those. */
static void
mark_path(struct tree *tree, const char *path, bool drop, int64_t now)
{
	struct place *parent = tree->root, *place = LIST_FIRST(&parent->children);

	while (place != NULL || parent != tree->root) {
		size_t size;
		bool on_the_way;

		if (place == NULL) {
			path -= 1 + strlen(parent->name);
			place = LIST_NEXT(parent, siblings);
			parent = parent->parent;
			continue;
		}
		size = strlen(place->name);
		on_the_way = strncmp(path + 1, place->name, size) == 0;
		if (on_the_way && path[1 + size] == '/') {
			path += 1 + size;
			parent = place;
			place = LIST_FIRST(&parent->children);
			continue;
		}
		if (on_the_way && path[1 + size] == '\0')
			mark_below(place, drop, now);
		place = LIST_NEXT(place, siblings);
	}
}

void
tree_mark(struct tree *tree, uint64_t key, bool drop, int64_t now)
{
	char path[PATH_MAX];
	bool has_path = tree_path(tree, key, path, sizeof(path)) && path[0] != '\0';
	struct place *top;

	pthread_mutex_lock(&tree->lock);
	top = find_locked(tree, key);
	if (top != NULL)
		mark_below(top, drop, now);
	if (has_path && tree->root != NULL && tree->mount_point_count > 0)
		mark_path(tree, path, drop, now);
	release_locked(tree, top);
	mark_unplaced(tree, drop, now);
	pthread_mutex_unlock(&tree->lock);
}

void
tree_mark_files(struct tree *tree, uint64_t key, int64_t now)
{
	struct place *place;

	pthread_mutex_lock(&tree->lock);
	place = find_locked(tree, key);
	if (place != NULL)
		place->refreshed_at = MAX(place->refreshed_at, now);
	release_locked(tree, place);
	mark_unplaced(tree, false, now);
	pthread_mutex_unlock(&tree->lock);
}

void
tree_note_move(struct tree *tree, uint64_t key, uint64_t parent_key, int64_t now)
{
	struct place *place;

	pthread_mutex_lock(&tree->lock);
	place = find_locked(tree, key);
	if (place != NULL) {
		if (place->parent != NULL && place->parent->key != parent_key)
			move(tree, place, &tree->limbo, NULL, 0, now);
		mark_below(place, false, now);
	}
	release_locked(tree, place);
	pthread_mutex_unlock(&tree->lock);
}

void
tree_visit(struct tree *tree, void (*visit)(void *context, const struct place *), void *context)
{
	pthread_mutex_lock(&tree->lock);
	for (struct place *place = tree->root; place != NULL; place = next_below(place, tree->root))
		visit(context, place);
	pthread_mutex_unlock(&tree->lock);
}

static bool
has_rules(const struct tree *tree, struct policy policy, const struct subtree_rule *rules,
	  size_t count)
{
	bool same = count == tree->rule_count && policy_equal(policy, tree->policy);

	for (size_t i = 0; same && i < count; i++)
		same = strcmp(rules[i].path, tree->rules[i].path) == 0 &&
		       policy_equal(rules[i].policy, tree->rules[i].policy);
	return same;
}

/* Files with several names stay in the places of earlier rules, under the strictest of the new. */
static void
retire_linked(struct tree *tree)
{
	for (struct linked_set **at = &tree->linked_sets->next, *set; (set = *at) != NULL;) {
		bool in_use = false;

		for (size_t i = 0; i < set->count; i++) {
			set->places[i].policy = &tree->strictest;
			in_use |= set->places[i].holds > 1;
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
tree_set_rules(struct tree *tree, struct policy policy, const struct subtree_rule *rules,
	       size_t rule_count, int64_t now)
{
	struct subtree_rule *old_rules = tree->rules;
	struct policy old_policy = tree->policy;
	size_t old_count = tree->rule_count;
	bool taken;

	if (has_rules(tree, policy, rules, rule_count))
		return true;
	pthread_mutex_lock(&tree->lock);
	if ((taken = take_rules(tree, policy, rules, rule_count))) {
		for (struct place *place = tree->root; place != NULL;
		     place = next_below(place, tree->root)) {
			struct policy was =
				place->policy == &tree->policy ? old_policy : *place->policy;

			find_rule(tree, place);
			/* What aged under one rule must not gain the trust of another. */
			if (!policy_equal(policy_strictest(was, *place->policy), *place->policy))
				place->refreshed_at = MAX(place->refreshed_at, now);
		}
		retire_linked(tree);
		mark_unplaced(tree, false, now);
		free_rules(old_rules, old_count);
	}
	pthread_mutex_unlock(&tree->lock);
	return taken;
}
