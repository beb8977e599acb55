/* What shows that two addresses lead to the same export. Pure. */
#ifndef PROXY_CORE_IDENTITY_H
#define PROXY_CORE_IDENTITY_H

#include <stddef.h>

#include "nfs/handle.h"

/* Of the export's root. */
struct identity {
	struct handle handle;
	uint64_t fsid;
	uint64_t fileid;
};

/* The root handles of an export's earlier identities, which may still work. The latest is first. */
#define FORMER_ROOTS_MAX 8
struct former_roots {
	size_t count;
	struct handle handles[FORMER_ROOTS_MAX];
};

bool former_roots_contain(const struct former_roots *former, const nfs_fh3 *handle);

/* The oldest makes room. */
void former_roots_add(struct former_roots *former, const struct handle *handle);

/* Whether the attributes are those of this root. They may be NULL. */
bool identity_has_attributes(const struct identity *root, const fattr3 *attributes);

/* Names the first thing in which they differ, or returns NULL. */
const char *identity_difference(const struct identity *a, const struct identity *b);

/*
 * The identity that most links have found, the earliest among equals, or NULL if it is too soon to
 * tell. `found` has NULL for a link without one; `pending` of those may yet find one.
 */
const struct identity *identity_elect(const struct identity *const *found, size_t count,
				      size_t pending);

#endif
