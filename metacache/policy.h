/*
 * Decides how long cached metadata is valid. caching.md describes the rules. These are pure
 * functions.
 */
#ifndef METACACHE_POLICY_H
#define METACACHE_POLICY_H

#include <stdbool.h>
#include <stdint.h>

#include "nfs/wire.h"

/* All times in the cache are in nanoseconds, and instants count from 1970. */
#define META_SECOND INT64_C(1000000000)
#define META_FOREVER INT64_MAX

/* A meta_policy holds the conf keys of the same names, for an export or a rule. */
struct meta_policy {
	bool cache;
	int64_t ttl, dir_ttl;
};

bool policy_equal(struct meta_policy a, struct meta_policy b);

/* Returns the policy that allows only what both `a` and `b` allow. */
struct meta_policy policy_strictest(struct meta_policy a, struct meta_policy b);

/*
 * Returns how long attributes stay valid, for an object that had been unchanged for `unchanged_for`
 * when they were checked.
 */
int64_t policy_attr_timeout(const struct meta_policy *policy, ftype3 type, int64_t unchanged_for);
int64_t policy_dir_timeout(const struct meta_policy *policy);

/* Returns the TTL of what can change without a new ctime, such as who may read. */
int64_t policy_access_ttl(const struct meta_policy *policy);

#endif
