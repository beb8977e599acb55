/*
 * A path digest is a directory's path in 16 bytes: a 16-bit hash of each of its first components.
 * It lets data that outlives the metadata cache, as on a cache disk, still be selected by subtree.
 * Two paths may collide, so a digest may guide choices such as what to keep, but never what is
 * served. These are pure functions.
 */
#ifndef METACACHE_PATH_DIGEST_H
#define METACACHE_PATH_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PATH_DIGEST_DEPTH 8

/* A zeroed path_digest is the export's root. */
struct path_digest {
	uint16_t names[PATH_DIGEST_DEPTH];
};

#define PATH_DIGEST_UNKNOWN ((struct path_digest){ { UINT16_MAX } })

bool path_digest_is_known(struct path_digest digest);
bool path_digest_equal(struct path_digest a, struct path_digest b);
unsigned path_digest_depth(struct path_digest digest);

/* A component hashes to neither 0, which ends the path, nor UINT16_MAX, which means unknown. */
struct path_digest path_digest_of_child(struct path_digest parent, const char *name, size_t size);

/* `path` must be normalized, and relative to the export's root. */
struct path_digest path_digest_of_path(const char *path);

/* Returns the ancestor at `depth`, or `digest` itself if it is not that deep. */
struct path_digest path_digest_truncate(struct path_digest digest, unsigned depth);

/* Returns true if `digest` is `top` or lies below it. */
bool path_digest_is_within(struct path_digest digest, struct path_digest top);

#endif
