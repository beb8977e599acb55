/* What shows that two addresses lead to the same export. Pure. */
#ifndef PROXY_LINK_IDENTITY_H
#define PROXY_LINK_IDENTITY_H

#include <stddef.h>

#include "nfs/handle.h"

/* Of the export's root. */
struct identity {
	struct handle handle;
	uint64_t fsid;
	uint64_t fileid;
};

/* Names the first thing in which they differ, or returns NULL. */
const char *identity_difference(const struct identity *a, const struct identity *b);

/*
 * The identity that most links have found, the earliest among equals, or NULL if it is too soon to
 * tell. `found` has NULL for a link without one; `pending` of those may yet find one.
 */
const struct identity *identity_elect(const struct identity *const *found, size_t count,
				      size_t pending);

#endif
