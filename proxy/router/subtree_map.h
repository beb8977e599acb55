/*
 * Maps a handle to its subtree: a directory to itself, and any other object to its directory.
 *
 * The map asks the metadata cache first. Handles that the cache does not keep go into a
 * set-associative table of fixed size. The result is only a hint for routing, and may be missing or
 * out of date.
 *
 * Any thread may call these functions.
 */
#ifndef PROXY_ROUTER_SUBTREE_MAP_H
#define PROXY_ROUTER_SUBTREE_MAP_H

#include "metacache/metacache.h"
#include "proxy/export/export.h"

struct subtree_map;

struct subtree_id {
	struct path_digest digest;
	uint64_t dir_key; /* the directory's key in the metadata cache, or 0 */
};

/* `cache` may be NULL. `size` is the number of handles to remember. */
struct subtree_map *subtree_map_new(const struct export *export, struct meta_export *cache,
				    size_t size);
void subtree_map_free(struct subtree_map *map);

/*
 * A handle whose path is unknown gets a digest made from its hash, for which path_digest_is_known()
 * is still false. The handles found under it inherit that digest, so that even their latencies are
 * grouped by directory.
 */
struct subtree_id subtree_map_find(struct subtree_map *map, const nfs_fh3 *handle);

/* Records the handles in `reply`, unless the metadata cache keeps their directory. */
void subtree_map_learn(struct subtree_map *map, const struct call *call, struct reply *reply);

/*
 * Writes the path of subtree.digest, relative to the export's root. `dir_key` may belong to a
 * directory below that. Returns false if the path is unknown.
 */
bool subtree_map_path(struct subtree_map *map, struct subtree_id subtree, char *path, size_t size);

#endif
