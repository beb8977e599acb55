/* What shows that two addresses lead to the same export. Pure. */
#ifndef PROXY_CORE_IDENTITY_H
#define PROXY_CORE_IDENTITY_H

#include <stddef.h>

#include "nfs/handle.h"
#include "proxy/config/config.h"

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

/* The links, and one more that stands for all addresses without a link. */
#define IDENTITY_MAX_VOTES (CONFIG_MAX_LINKS + 1)

/* What a server address has shown of the present identity. It is saved in state_dir. */
enum server_trust {
	TRUST_NONE,
	TRUST_PRESUMED,  /* listed in a state file that does not say who showed the identity */
	TRUST_CONFIRMED, /* it has shown it */
	TRUST_WITHDREW,  /* and later had no export, while another address still showed it */
	TRUST_DIFFERED,  /* and later showed another, while another address still showed it */
};

/* What a link showed when it was last checked. */
enum root_status {
	ROOT_UNKNOWN, /* no answer */
	ROOT_SAME,
	ROOT_DIFFERENT,
	ROOT_NO_EXPORT,
};

struct identity_vote {
	enum server_trust trust;
	enum root_status root_status;
	const struct identity *identity; /* of ROOT_DIFFERENT */
	bool recent; /* it has been checked since the latest difference showed */
};

enum identity_status {
	IDENTITY_PENDING,
	IDENTITY_UNCHANGED, /* some link still shows the identity */
	IDENTITY_CHANGED,
	IDENTITY_WITHDRAWN,
	IDENTITY_UNPROVEN, /* no link shows it, and those that answer cannot speak for the export */
};

/*
 * Waits for links without an answer only while `patient`. For IDENTITY_CHANGED, *successor is the
 * new identity.
 */
enum identity_status identity_decide(const struct identity_vote *votes, size_t count,
				     bool wait_for_silent, const struct identity **new_identity);

#endif
