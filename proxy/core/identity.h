/*
 * An export's identity is the handle, fsid and file id of its root. Two addresses lead to the same
 * export if they report the same identity.
 *
 * This module compares identities and holds the votes: identity_elect() chooses the first identity,
 * and identity_decide() interprets a later difference. mounting.md gives the rules. These functions
 * do no I/O and keep no state, so any thread may call them.
 */
#ifndef PROXY_CORE_IDENTITY_H
#define PROXY_CORE_IDENTITY_H

#include <stddef.h>

#include "nfs/handle.h"
#include "proxy/config/config.h"

struct identity {
	struct handle handle;
	uint64_t fsid;
	uint64_t fileid;

	/*
	 * If the export's `path` is only a prefix of the NAS's exports, it has no root, and one of
	 * those exports serves as the reference for the identity. This is then that export's path
	 * below the prefix, and otherwise empty. Comparisons ignore it.
	 */
	char path[CONFIG_MAX_PATH + 1];
};

/*
 * An export remembers the root handles of its earlier identities, newest first. Clients may still
 * use them, and ".." must stop there too.
 */
#define FORMER_ROOTS_MAX 8
struct former_roots {
	size_t count;
	struct handle handles[FORMER_ROOTS_MAX];
};

bool former_roots_contain(const struct former_roots *former, const nfs_fh3 *handle);

/* Adds a handle unless it is already listed. If the list is full, the oldest handle is dropped. */
void former_roots_add(struct former_roots *former, const struct handle *handle);

/* Returns whether `attributes`, which may be NULL, have the fsid and file id of `root`. */
bool identity_has_attributes(const struct identity *root, const fattr3 *attributes);

/* Returns the name of the first field that differs, for messages, or NULL if they are equal. */
const char *identity_difference(const struct identity *a, const struct identity *b);

/*
 * Returns the identity that most links have found; the earliest wins a tie. `found` has NULL for
 * each link without a result. While `pending` links may still report, only an absolute majority
 * wins, and otherwise the result is NULL.
 */
const struct identity *identity_elect(const struct identity *const *found, size_t count,
				      size_t pending);

/* Each link has a vote, and one more stands for all servers that have no link. */
#define IDENTITY_MAX_VOTES (CONFIG_MAX_LINKS + 1)

/*
 * What a server address has shown of the current identity, which decides whether its vote counts.
 * This is saved as "standings" in the export's state file.
 */
enum server_trust {
	TRUST_NONE,
	TRUST_PRESUMED,  /* listed in a 0.1.0 state file, which lacks this information */
	TRUST_CONFIRMED, /* it has shown the identity */
	TRUST_WITHDREW,  /* it later had no export, while another server still did */
	TRUST_DIFFERED,  /* it later showed another identity, while another server did not */
};

/* The result of a link's last export check. */
enum root_status {
	ROOT_UNKNOWN, /* the link has not answered */
	ROOT_SAME,
	ROOT_DIFFERENT,
	ROOT_NO_EXPORT,
};

struct identity_vote {
	enum server_trust trust;
	enum root_status root_status;
	const struct identity *identity; /* valid for ROOT_DIFFERENT */
	bool recent;                     /* checked since the latest difference appeared */
};

/*
 * IDENTITY_PENDING means that some links have yet to be checked again. For IDENTITY_CHANGED and
 * IDENTITY_WITHDRAWN, no link shows the identity, and trusted servers show another one or no
 * export.
 */
enum identity_status {
	IDENTITY_PENDING,
	IDENTITY_UNCHANGED, /* a link still shows the identity */
	IDENTITY_CHANGED,
	IDENTITY_WITHDRAWN,
	IDENTITY_UNPROVEN, /* no link shows it, but those that answer are not trusted */
};

/*
 * Decides what it means that some links do not show the export's identity. Links that have not
 * answered delay the decision only if `wait_for_silent` is set. For IDENTITY_CHANGED, *new_identity
 * points to the winner.
 */
enum identity_status identity_decide(const struct identity_vote *votes, size_t count,
				     bool wait_for_silent, const struct identity **new_identity);

#endif
