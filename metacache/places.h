/*
 * Where directories are in an export's tree. A place says which rule holds for a directory and the
 * files in it, and when they were last refreshed or dropped. So a rename, refresh or drop costs a
 * step for each directory below it, and none for the files. Any thread.
 */
#ifndef METACACHE_PLACES_H
#define METACACHE_PLACES_H

#include <pthread.h>
#include <sys/queue.h>

#include "metacache/metacache.h"
#include "metacache/room.h"
#include "metacache/table.h"

struct place {
	struct table_link link;
	uint64_t key; /* of its directory; 0 for those that have none */

	_Atomic(const struct policy *) policy;
	_Atomic int64_t refreshed_at, dropped_at;
	_Atomic int64_t changed_at; /* until when others may have changed its directory unseen */
	_Atomic uint32_t holds;
	_Atomic uint64_t lineage[sizeof(struct lineage) / sizeof(uint64_t)];

	/* Under the tree's lock. */
	struct place *parent;
	char *name; /* NULL for the root, and in limbo */
	LIST_HEAD(, place) children;
	LIST_ENTRY(place) siblings;
	const char *way; /* a rule's path, if this is on the way to one: its first way_size bytes */
	size_t way_size;
};

struct tree {
	pthread_mutex_t lock;
	struct room *room;
	struct table places;
	struct place *root;          /* or NULL */
	struct place **mount_points; /* holds */
	size_t mount_point_count;

	struct policy policy, strictest;
	struct subtree_rule *rules;
	size_t rule_count;

	/*
	 * Limbo is for whatever has no known place. It has the strictest rule, and any refresh or
	 * drop covers it. So it is with `linked`, but for the rule: these hold the files that have
	 * names in several directories, for each rule and then for the export.
	 */
	struct place limbo, *linked;
	struct linked_set
		*linked_sets; /* the present one first; files may still be in the others */
};

/* Returns false if memory is short. */
bool tree_init(struct tree *tree, struct room *room, struct policy policy,
	       const struct subtree_rule *rules, size_t rule_count);
void tree_clear(struct tree *tree);

/* While no other thread reads a policy. Returns false, and changes nothing, if memory is short. */
bool tree_set_rules(struct tree *tree, struct policy policy, const struct subtree_rule *rules,
		    size_t rule_count, int64_t now);

/* Returns false for lack of room. */
bool tree_set_root(struct tree *tree, uint64_t key);

/* Puts the root, and so all below it, in limbo. */
void tree_unset_root(struct tree *tree, int64_t now);

/*
 * Gives each a place at its path, unless it has one below the root. The directories on the way get
 * places with made-up keys, as their handles may be unknown. So a path can have several places.
 */
void tree_set_mount_points(struct tree *tree, const struct mount_point *points, size_t count,
			   int64_t now);

/*
 * Returns a hold of a directory's place, or NULL for lack of room. With a parent, it is now known
 * to be there, under that name; without, it stays where it was, or goes to limbo. What thereby
 * comes under another rule counts as refreshed at `found_at`.
 */
struct place *tree_settle(struct tree *tree, uint64_t key, struct place *parent, const char *name,
			  size_t name_size, int64_t found_at);

/* Returns a hold, or NULL. */
struct place *tree_find(struct tree *tree, uint64_t key);

/* Returns false if it is in limbo, or the path does not fit. */
bool tree_path(struct tree *tree, uint64_t key, char *path, size_t size);

/* 0 if it has no parent that is a directory. */
uint64_t tree_parent_key(struct tree *tree, const struct place *place);

/* The place, not held, of a file that was in one and has been found in another too. */
struct place *tree_common_place(struct tree *tree, const struct place *a, const struct place *b);

/* Of the rule that has this policy, from 1; or 0. */
size_t tree_rule_number(const struct tree *tree, const struct policy *policy);

struct lineage place_lineage(const struct place *place);

struct place *place_hold(struct place *place);
void place_release(struct tree *tree, struct place *place);

/* Marks all places at a directory's path and below it, and limbo, as refreshed or dropped. */
void tree_mark(struct tree *tree, uint64_t key, bool drop, int64_t now);

/* Marks a directory and its files, and limbo, as refreshed; but not the directories below it. */
void tree_mark_files(struct tree *tree, uint64_t key, int64_t now);

/*
 * A directory has been renamed into the one of `parent_key`. Marks it and all below it as
 * refreshed, and puts it in limbo unless it had that parent already.
 */
void tree_note_move(struct tree *tree, uint64_t key, uint64_t parent_key, int64_t now);

/* Visits the places below the root, parents first, under the lock. */
void tree_visit(struct tree *tree, void (*visit)(void *context, const struct place *),
		void *context);

#endif
