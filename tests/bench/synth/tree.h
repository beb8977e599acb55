/*
 * The synthetic NAS's files. Everything about a file is computed from its number, so they take no
 * memory.
 *
 *   big              one file of 256 MiB
 *   steady/FILE      1,000 files, to keep asking for while something else is measured
 *   tree/DIR/FILE    as many as struct shape says
 *
 * Names are numbers of 20 digits. The files' numbers continue from one directory to the next.
 */
#ifndef SYNTH_TREE_H
#define SYNTH_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NODE_NAME_MAX 20
#define NODE_HANDLE_SIZE 32

struct shape {
	uint64_t dirs;
	uint64_t files; /* in each */
	uint64_t file_size;
};

enum node_kind {
	NODE_ROOT,
	NODE_STEADY,
	NODE_TREE,
	NODE_DIR,
	NODE_STEADY_FILE,
	NODE_FILE,
	NODE_BIG,
};

struct node {
	enum node_kind kind;
	uint64_t number; /* among those of its kind */
};

bool node_is_dir(struct node node);
uint64_t node_id(struct node node);
uint64_t node_size(const struct shape *shape, struct node node);

/* Returns the name's size. It is not terminated. */
size_t node_name(struct node node, char name[NODE_NAME_MAX]);

void node_to_handle(struct node node, uint8_t handle[NODE_HANDLE_SIZE]);
bool node_from_handle(const struct shape *shape, const uint8_t *handle, size_t size,
		      struct node *node);

struct node tree_parent(const struct shape *shape, struct node node);
uint64_t tree_child_count(const struct shape *shape, struct node dir);
struct node tree_child(const struct shape *shape, struct node dir, uint64_t index);
bool tree_find(const struct shape *shape, struct node dir, const char *name, size_t size,
	       struct node *found);

#endif
