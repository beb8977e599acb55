/*
 * A directory's path in 16 bytes: a short digest of each of its first names. It lets what outlives
 * the cache of names, as data on a disk does, still be found by subtree. Two paths may share one,
 * so nothing but the choice of what to keep may rest on it. Pure.
 */
#ifndef METACACHE_PATH_DIGEST_H
#define METACACHE_PATH_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PATH_DIGEST_DEPTH 8

/* All zeros is an export's root. */
struct path_digest {
	uint16_t names[PATH_DIGEST_DEPTH];
};

#define PATH_DIGEST_UNKNOWN ((struct path_digest){ { UINT16_MAX } })

bool path_digest_is_known(struct path_digest digest);
bool path_digest_equal(struct path_digest a, struct path_digest b);
unsigned path_digest_depth(struct path_digest digest);

struct path_digest path_digest_of_child(struct path_digest parent, const char *name, size_t size);

/* The path is normal, from the export's root. */
struct path_digest path_digest_of_path(const char *path);

/* The ancestor at that depth, or the directory itself if it is not so deep. */
struct path_digest path_digest_truncate(struct path_digest digest, unsigned depth);

/* Whether it is `top` or lies below it. */
bool path_digest_is_within(struct path_digest digest, struct path_digest top);

#endif
