/*
 * The results of MOUNT's EXPORT procedure (RFC 1813 section 5.2.5). The list stays in wire form,
 * because libnfs's codec recurses once for each entry. Any thread may call these functions.
 */
#ifndef NFS_EXPORT_LIST_H
#define NFS_EXPORT_LIST_H

#include <stdbool.h>

#include "nfs/wire.h"

struct export_list {
	char *entries; /* accepted by shape_check(); NULL for an empty list */
	uint32_t size;
};

/* When encoding, this always writes an empty list. */
uint32_t zdr_export_list(ZDR *zdr, struct export_list *list);

/*
 * An export_index has the paths of a list in the form of path_normalize(), sorted for searching. A
 * zeroed index is empty. The paths that its functions take must be normalized too.
 */
struct export_index {
	char **paths;
	size_t count;
};

/* Returns false, and leaves the index empty, if memory is short. */
bool export_index_init(struct export_index *index, const struct export_list *list);
void export_index_clear(struct export_index *index);

/* Returns the longest export that is `path` or an ancestor of it, or NULL. */
const char *export_index_find(const struct export_index *index, const char *path);

/* Returns the first of the `*count` exports that lie below `dir`, which is not among them. */
char *const *export_index_below(const struct export_index *index, const char *dir, size_t *count);

#endif
