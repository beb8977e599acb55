/* For how long what is cached may be trusted without asking. doc/caching.md has the rules. Pure. */
#ifndef METACACHE_POLICY_H
#define METACACHE_POLICY_H

#include <stdbool.h>
#include <stdint.h>

#include "nfs/wire.h"

/* Times in the cache are nanoseconds, and instants count from 1970. */
#define META_SECOND INT64_C(1000000000)
#define META_FOREVER INT64_MAX

struct meta_policy {
	bool cache;
	int64_t ttl, dir_ttl;
};

bool policy_equal(struct meta_policy a, struct meta_policy b);

/* One that allows only what both do. */
struct meta_policy policy_strictest(struct meta_policy a, struct meta_policy b);

/* For how long attributes are used without asking, if they were so old when they were checked. */
int64_t policy_attr_timeout(const struct meta_policy *policy, ftype3 type, int64_t unchanged_for);
int64_t policy_dir_timeout(const struct meta_policy *policy);

/* For what can change while ctime does not, such as who may read. */
int64_t policy_access_ttl(const struct meta_policy *policy);

bool version_equal(const fattr3 *a, const fattr3 *b);
bool version_matches_pre_op(const fattr3 *attributes, const pre_op_attr *before);

#endif
