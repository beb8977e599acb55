/*
 * Fills the metadata cache from replies that the NAS gave to other hosts. Any thread may call these
 * functions.
 *
 * An import is cached as if this host had sent the call at that earlier time, so it expires by this
 * host's own rules. It never replaces a later version, and is refused if this host has changed or
 * invalidated the object since. Only an ACCESS grants a permission, and none makes a credential
 * count as served.
 *
 * After a refresh, the cache refuses older imports only of the objects that it had then. It cannot
 * refuse them all, because the daemon starts with a refresh of everything, and could then import no
 * reply from before its start. So the caller must itself withhold the replies that a refresh or an
 * invalidation of a subtree has outdated.
 */
#ifndef METACACHE_IMPORT_H
#define METACACHE_IMPORT_H

#include "metacache/metacache.h"

/* The wall clocks of two hosts are assumed to differ by at most this. */
#define IMPORT_CLOCK_SKEW META_SECOND

/* An import_target is what the cache knows of a call's object. It is zeroed if that is nothing. */
struct import_target {
	fattr3 attributes;
	bool attrs_valid;
	struct meta_policy policy;
	uint64_t dir_key;     /* of a directory itself, or of a file's directory; or 0 */
	uint64_t mount_key;   /* of the mount point or root that it lies below; 0 if unknown */
	int64_t refreshed_at; /* of its directory */

	bool shareable; /* its rule keeps the reply for long enough to be of use to another host */

	int64_t changed_at; /* when it may last have changed; INT64_MAX during a mutation */
	bool changing;      /* `changed_at` is within IMPORT_CLOCK_SKEW of now */
	bool being_written; /* it is `changing`, and its version has not settled */

	bool permitted; /* the NAS has served the caller, who has the permission that the call needs
			 */
	bool refused;   /* an ACCESS has denied that permission */
	uint32_t denied_by_mode; /* ACCESS3_ bits whose denial may be served from the cache */

	/* A LOOKUP's name may be in the next page of the listing, which starts at `cookie`. */
	bool wants_page;
	uint64_t cookie;
	cookieverf3 verifier;
};

/* Returns true for the procedures whose replies can be imported. */
bool metacache_can_import(const struct proc *proc);

void metacache_describe(struct meta_export *export, const struct call *call, int64_t now,
			struct import_target *target);

/*
 * Returns false if the object is not cached. Otherwise sets the key of the directory whose listing
 * has it, or 0 if that is unknown.
 */
bool metacache_parent_of(struct meta_export *export, const nfs_fh3 *object, uint64_t *parent_key,
			 bool *is_dir);

/* Returns the key of a directory's parent, or 0. */
uint64_t metacache_parent_key(struct meta_export *export, uint64_t dir_key);

/*
 * Returns how long before `sent_at` the NAS's clock had reached the ctime in a reply that has just
 * come from the NAS. It is negative if that is known only of a later time.
 */
int64_t metacache_age_at(struct meta_export *export, const nfs_fh3 *object,
			 const fattr3 *attributes, int64_t sent_at, int64_t now);

/* By this host's clock, the other host sent its call between these two times. */
struct import_times {
	int64_t sent_at, sent_by;
};

struct meta_import {
	struct import_times times;
	int64_t access_at; /* for ACCESS: the permission counts as given then, if that is earlier */
	bool whole_page;   /* for READDIRPLUS: the answer may be larger than the call allows */

	/*
	 * Returns whether an object of the reply may be imported, and sets its metacache_age_at().
	 * `index` is 0 for the call's own object, and counts on through the names in the reply.
	 */
	bool (*check)(void *context, size_t index, const nfs_fh3 *object, const fattr3 *attributes,
		      int64_t *age);
	void *context;
};

/*
 * Caches what it can of `reply`. Returns true if the cache can now answer `call`, and `reply` is
 * then that answer. `now` must have been read before the importer's own checks. An answer to ACCESS
 * may deny anything but reading and searching; see `denied_by_mode`.
 */
bool metacache_import(struct meta_export *export, const struct call *call, struct reply *reply,
		      const struct meta_import *import, int64_t now);

#endif
