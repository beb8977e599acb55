#include "metacache/policy.h"

#include <sys/param.h>

/* Even with `ttl = 0`, the NAS's permission to read a version of a file is reused for this long. */
#define MIN_ACCESS_TTL (60 * META_SECOND)

bool
policy_equal(struct meta_policy a, struct meta_policy b)
{
	return a.cache == b.cache && a.ttl == b.ttl && a.dir_ttl == b.dir_ttl;
}

struct meta_policy
policy_strictest(struct meta_policy a, struct meta_policy b)
{
	return (struct meta_policy){ a.cache && b.cache, MIN(a.ttl, b.ttl),
				     MIN(a.dir_ttl, b.dir_ttl) };
}

int64_t
policy_dir_timeout(const struct meta_policy *policy)
{
	return MIN(policy->ttl, policy->dir_ttl);
}

int64_t
policy_attr_timeout(const struct meta_policy *policy, ftype3 type, int64_t unchanged_for)
{
	if (type == NF3DIR)
		return policy_dir_timeout(policy);
	if (policy->ttl == META_FOREVER)
		return META_FOREVER;
	/* A file that changed recently is likely to change again. */
	return MIN(policy->ttl, MAX(unchanged_for, 0));
}

int64_t
policy_access_ttl(const struct meta_policy *policy)
{
	return MAX(policy->ttl, MIN_ACCESS_TTL);
}
