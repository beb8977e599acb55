/*
 * Where in an export's tree handles lie. It asks the metadata cache, and remembers for itself only
 * what that does not keep, in a table of fixed size. What it says is a hint. Any thread.
 */
#ifndef PROXY_VIEW_ATLAS_H
#define PROXY_VIEW_ATLAS_H

#include "metacache/metacache.h"
#include "proxy/state/export.h"

struct atlas;

/* Of a directory, or of the one that holds a file. */
struct locus {
	struct path_digest lineage;
	uint64_t directory; /* its key, or 0 */
};

/* The volume may be NULL. `size` is the number of handles to remember. */
struct atlas *atlas_new(const struct export *export, struct meta_export *volume, size_t size);
void atlas_free(struct atlas *atlas);

/*
 * A handle of unknown place gets a lineage of its own, made from its key and still not known, which
 * passes to what is found in it. So even such files are timed by directory.
 */
struct locus atlas_find(struct atlas *atlas, const nfs_fh3 *handle);

/* Takes in the handles of a reply, unless the metadata cache keeps their directory. */
void atlas_learn(struct atlas *atlas, const struct call *call, struct reply *reply);

/* The path, from the export's root, of the locus or of its ancestor with that lineage. */
bool atlas_path(struct atlas *atlas, struct locus locus, char *path, size_t size);

#endif
