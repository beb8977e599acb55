/*
 * Decides what it means that some links do not show the export's identity: they lead to another
 * NAS, or the export has changed, or it has been withdrawn. doc/architecture.md has the rules.
 * Pure.
 */
#ifndef PROXY_CORE_IDENTITY_REVIEW_H
#define PROXY_CORE_IDENTITY_REVIEW_H

#include "proxy/config/config.h"
#include "proxy/core/identity.h"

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
