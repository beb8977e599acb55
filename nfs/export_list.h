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
 * Finds the longest export that is `path` or an ancestor of it, and writes it to `found` in the
 * form of path_normalize(). `path` must be normalized. Returns false if there is none.
 */
bool export_list_find(const struct export_list *list, const char *path,
		      char found[WIRE_MAX_STRING + 1]);

/*
 * Of the exports that lie below `prefix` and sort after `after`, finds the first, and writes its
 * path relative to `prefix` to `next`. `after` is relative too, and may be the same buffer. Returns
 * false if there is none.
 */
bool export_list_next_below(const struct export_list *list, const char *prefix, const char *after,
			    char next[MNTPATHLEN + 1]);

#endif
