/*
 * The results of MOUNT's EXPORT (RFC 1813 section 5.2.5). They stay in wire form, as libnfs's codec
 * recurses once for each entry. Any thread.
 */
#ifndef NFS_EXPORT_LIST_H
#define NFS_EXPORT_LIST_H

#include <stdbool.h>

#include "nfs/wire.h"

struct export_list {
	char *entries; /* of checked shape; NULL for an empty list */
	uint32_t size;
};

/* Encoding gives an empty list. */
uint32_t zdr_export_list(ZDR *zdr, struct export_list *list);

/*
 * Finds the longest export that is `path` or lies above it, and writes it in normal form with no
 * leading slash. `path` must be normal.
 */
bool export_list_find(const struct export_list *list, const char *path,
		      char found[WIRE_MAX_STRING + 1]);

#endif
