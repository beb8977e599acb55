#include "metacache/lineage.h"

#include <string.h>
#include <xxhash.h>

bool
lineage_is_known(struct lineage lineage)
{
	return lineage.names[0] != UINT16_MAX;
}

bool
lineage_equal(struct lineage a, struct lineage b)
{
	return memcmp(&a, &b, sizeof(a)) == 0;
}

unsigned
lineage_depth(struct lineage lineage)
{
	unsigned depth = 0;

	while (depth < LINEAGE_DEPTH && lineage.names[depth] != 0)
		depth++;
	return depth;
}

struct lineage
lineage_of_child(struct lineage parent, const char *name, size_t size)
{
	unsigned depth = lineage_depth(parent);

	if (lineage_is_known(parent) && depth < LINEAGE_DEPTH)
		parent.names[depth] = (uint16_t)(XXH3_64bits(name, size) % (UINT16_MAX - 1) + 1);
	return parent;
}

struct lineage
lineage_of_path(const char *path)
{
	struct lineage lineage = { 0 };

	while (*path != '\0') {
		size_t size = strcspn(path, "/");

		if (size > 0)
			lineage = lineage_of_child(lineage, path, size);
		path += size + (path[size] == '/');
	}
	return lineage;
}

struct lineage
lineage_cut(struct lineage lineage, unsigned depth)
{
	for (; depth < LINEAGE_DEPTH; depth++)
		lineage.names[depth] = 0;
	return lineage;
}

bool
lineage_within(struct lineage lineage, struct lineage top)
{
	return lineage_equal(lineage_cut(lineage, lineage_depth(top)), top);
}
