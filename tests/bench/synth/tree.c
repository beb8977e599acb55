#include "tree.h"

#include <string.h>
#include <xxhash.h>

#include "../load/xdr.h"

#define STEADY_FILES 1000
#define KIND_BITS 3
#define DIR_SIZE 4096
#define BIG_SIZE (UINT64_C(256) << 20)

bool
node_is_dir(struct node node)
{
	return node.kind < NODE_STEADY_FILE;
}

uint64_t
node_id(struct node node)
{
	return (node.number << KIND_BITS | node.kind) + 1;
}

uint64_t
node_size(const struct shape *shape, struct node node)
{
	if (node_is_dir(node))
		return DIR_SIZE;
	return node.kind == NODE_BIG ? BIG_SIZE : shape->file_size;
}

size_t
node_name(struct node node, char name[NODE_NAME_MAX])
{
	static const char words[][NODE_NAME_MAX] = {
		[NODE_STEADY] = "steady", [NODE_TREE] = "tree", [NODE_BIG] = "big"
	};

	if (node.kind <= NODE_TREE || node.kind == NODE_BIG) {
		memcpy(name, words[node.kind], NODE_NAME_MAX);
		return strlen(name);
	}
	for (size_t i = NODE_NAME_MAX; i-- > 0; node.number /= 10)
		name[i] = (char)('0' + node.number % 10);
	return NODE_NAME_MAX;
}

/*
 * A handle is the id followed by hashes of it, so that a cache cannot gain from bytes that handles
 * share.
 */
void
node_to_handle(struct node node, uint8_t handle[NODE_HANDLE_SIZE])
{
	uint64_t word = node_id(node);

	for (uint8_t *at = handle; at < handle + NODE_HANDLE_SIZE;) {
		at = put64(at, word);
		word = XXH3_64bits(&word, sizeof(word));
	}
}

static uint64_t
node_count(const struct shape *shape, enum node_kind kind)
{
	switch (kind) {
	case NODE_ROOT:
	case NODE_STEADY:
	case NODE_TREE:
	case NODE_BIG:
		return 1;
	case NODE_DIR:
		return shape->dirs;
	case NODE_STEADY_FILE:
		return STEADY_FILES;
	case NODE_FILE:
		return shape->dirs * shape->files;
	}
	return 0;
}

bool
node_from_handle(const struct shape *shape, const uint8_t *handle, size_t size, struct node *node)
{
	struct reader in = { .at = handle, .left = size };
	uint64_t bits = get64(&in) - 1;
	uint8_t expected[NODE_HANDLE_SIZE];

	*node = (struct node){ bits & ((1U << KIND_BITS) - 1), bits >> KIND_BITS };
	node_to_handle(*node, expected);
	return size == sizeof(expected) && memcmp(handle, expected, size) == 0 &&
	       node->number < node_count(shape, node->kind);
}

struct node
tree_parent(const struct shape *shape, struct node node)
{
	switch (node.kind) {
	case NODE_FILE:
		return (struct node){ NODE_DIR, node.number / shape->files };
	case NODE_STEADY_FILE:
		return (struct node){ NODE_STEADY, 0 };
	case NODE_DIR:
		return (struct node){ NODE_TREE, 0 };
	default:
		return (struct node){ NODE_ROOT, 0 };
	}
}

uint64_t
tree_child_count(const struct shape *shape, struct node dir)
{
	switch (dir.kind) {
	case NODE_ROOT:
		return 3;
	case NODE_STEADY:
		return STEADY_FILES;
	case NODE_TREE:
		return shape->dirs;
	case NODE_DIR:
		return shape->files;
	default:
		return 0;
	}
}

struct node
tree_child(const struct shape *shape, struct node dir, uint64_t index)
{
	static const enum node_kind top[] = { NODE_STEADY, NODE_TREE, NODE_BIG };

	switch (dir.kind) {
	case NODE_ROOT:
		return (struct node){ top[index], 0 };
	case NODE_STEADY:
		return (struct node){ NODE_STEADY_FILE, index };
	case NODE_TREE:
		return (struct node){ NODE_DIR, index };
	default:
		return (struct node){ NODE_FILE, dir.number * shape->files + index };
	}
}

/* Returns the index of the only child that could have this name. */
static uint64_t
index_of_name(const struct shape *shape, struct node dir, const char *name, size_t size)
{
	uint64_t number = 0;

	if (dir.kind == NODE_ROOT && size > 0 && name[0] == 'b')
		return 2;
	if (dir.kind == NODE_ROOT)
		return size > 0 && name[0] == 't';
	for (size_t i = 0; i < size; i++)
		number = number * 10 + (uint64_t)(name[i] - '0');
	return number - tree_child(shape, dir, 0).number;
}

bool
tree_find(const struct shape *shape, struct node dir, const char *name, size_t size,
	  struct node *found)
{
	uint64_t index = index_of_name(shape, dir, name, size);
	char real[NODE_NAME_MAX];

	if ((size == 1 || size == 2) && memcmp(name, "..", size) == 0) {
		*found = size == 1 ? dir : tree_parent(shape, dir);
		return true;
	}
	if (index >= tree_child_count(shape, dir))
		return false;
	*found = tree_child(shape, dir, index);
	return node_name(*found, real) == size && memcmp(name, real, size) == 0;
}
