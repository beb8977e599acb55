/*
 * A directory's path in 16 bytes: a short digest of each of its first names. It lets what outlives
 * the cache of names, as data on a disk does, still be found by subtree. Two paths may share one,
 * so nothing but the choice of what to keep may rest on it. Pure.
 */
#ifndef METACACHE_LINEAGE_H
#define METACACHE_LINEAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LINEAGE_DEPTH 8

/* All zeros is an export's root. */
struct lineage {
	uint16_t names[LINEAGE_DEPTH];
};

#define LINEAGE_UNKNOWN ((struct lineage){ { UINT16_MAX } })

bool lineage_is_known(struct lineage lineage);
bool lineage_equal(struct lineage a, struct lineage b);
unsigned lineage_depth(struct lineage lineage);

struct lineage lineage_of_child(struct lineage parent, const char *name, size_t size);

/* The path is normal, from the export's root. */
struct lineage lineage_of_path(const char *path);

/* The ancestor at that depth, or the directory itself if it is not so deep. */
struct lineage lineage_cut(struct lineage lineage, unsigned depth);

/* Whether it is `top` or lies below it. */
bool lineage_within(struct lineage lineage, struct lineage top);

#endif
