#include "metacache/path_digest.h"

#include <string.h>
#include <xxhash.h>

bool
path_digest_is_known(struct path_digest digest)
{
	return digest.names[0] != UINT16_MAX;
}

bool
path_digest_equal(struct path_digest a, struct path_digest b)
{
	return memcmp(&a, &b, sizeof(a)) == 0;
}

unsigned
path_digest_depth(struct path_digest digest)
{
	unsigned depth = 0;

	while (depth < PATH_DIGEST_DEPTH && digest.names[depth] != 0)
		depth++;
	return depth;
}

struct path_digest
path_digest_of_child(struct path_digest parent, const char *name, size_t size)
{
	unsigned depth = path_digest_depth(parent);

	if (path_digest_is_known(parent) && depth < PATH_DIGEST_DEPTH)
		parent.names[depth] = (uint16_t)(XXH3_64bits(name, size) % (UINT16_MAX - 1) + 1);
	return parent;
}

struct path_digest
path_digest_of_path(const char *path)
{
	struct path_digest digest = { 0 };

	while (*path != '\0') {
		size_t size = strcspn(path, "/");

		if (size > 0)
			digest = path_digest_of_child(digest, path, size);
		path += size + (path[size] == '/');
	}
	return digest;
}

struct path_digest
path_digest_truncate(struct path_digest digest, unsigned depth)
{
	/* With constant bounds, the compiler can keep the digest in registers. */
	for (unsigned i = 0; i < PATH_DIGEST_DEPTH; i++)
		digest.names[i] = i < depth ? digest.names[i] : 0;
	return digest;
}

bool
path_digest_is_within(struct path_digest digest, struct path_digest top)
{
	return path_digest_equal(path_digest_truncate(digest, path_digest_depth(top)), top);
}
