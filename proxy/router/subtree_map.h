/*
 * Where in an export's tree handles lie. It asks the metadata cache, and remembers for itself only
 * what that does not keep, in a table of fixed size. What it says is a hint. Any thread.
 */
#ifndef PROXY_ROUTER_SUBTREE_MAP_H
#define PROXY_ROUTER_SUBTREE_MAP_H

#include "metacache/metacache.h"
#include "proxy/export/export.h"

struct subtree_map;

/* Of a directory, or of the one that holds a file. */
struct subtree_id {
	struct path_digest digest;
	uint64_t dir_key; /* its key, or 0 */
};

/* The volume may be NULL. `size` is the number of handles to remember. */
struct subtree_map *subtree_map_new(const struct export *export, struct meta_export *cache,
				    size_t size);
void subtree_map_free(struct subtree_map *map);

/*
 * A handle of unknown place gets a lineage of its own, made from its key and still not known, which
 * passes to what is found in it. So even such files are timed by directory.
 */
struct subtree_id subtree_map_find(struct subtree_map *map, const nfs_fh3 *handle);

/* Takes in the handles of a reply, unless the metadata cache keeps their directory. */
void subtree_map_learn(struct subtree_map *map, const struct call *call, struct reply *reply);

/* The path, from the export's root, of the locus or of its ancestor with that lineage. */
bool subtree_map_path(struct subtree_map *map, struct subtree_id subtree, char *path, size_t size);

#endif
