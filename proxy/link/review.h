/*
 * Decides what it means that some links do not show the export's identity: they lead to another
 * NAS, or the export has changed, or it has been withdrawn. doc/architecture.md has the rules.
 * Pure.
 */
#ifndef PROXY_LINK_REVIEW_H
#define PROXY_LINK_REVIEW_H

#include "proxy/config/config.h"
#include "proxy/link/identity.h"

/* The links, and one more that stands for all addresses without a link. */
#define REVIEW_MAX_WITNESSES (CONFIG_MAX_LINKS + 1)

/* What a server address has shown of the present identity. It is saved in state_dir. */
enum server_standing {
	STANDING_NONE,
	STANDING_PRESUMED,  /* listed in a state file that does not say who showed the identity */
	STANDING_CONFIRMED, /* it has shown it */
	STANDING_WITHDREW,  /* and later had no export, while another address still showed it */
	STANDING_DIFFERED,  /* and later showed another, while another address still showed it */
};

/* What a link showed when it was last checked. */
enum root_sighting {
	SIGHTING_NONE, /* no answer */
	SIGHTING_SAME,
	SIGHTING_OTHER,
	SIGHTING_NO_EXPORT,
};

struct witness {
	enum server_standing standing;
	enum root_sighting sighting;
	const struct identity *identity; /* of SIGHTING_OTHER */
	bool recent; /* it has been checked since the latest difference showed */
};

enum review {
	REVIEW_PENDING,
	REVIEW_UNCHANGED, /* some link still shows the identity */
	REVIEW_CHANGED,
	REVIEW_WITHDRAWN,
	REVIEW_UNPROVEN, /* no link shows it, and those that answer cannot speak for the export */
};

/*
 * Waits for links without an answer only while `patient`. For REVIEW_CHANGED, *successor is the new
 * identity.
 */
enum review review_identity(const struct witness *witnesses, size_t count, bool patient,
			    const struct identity **successor);

#endif
