#include "metacache/policy.h"

#include <sys/param.h>

#define MIN_ANSWER_LIFE (60 * META_SECOND)

bool
policy_equal(struct policy a, struct policy b)
{
	return a.cache == b.cache && a.ttl == b.ttl && a.dir_ttl == b.dir_ttl;
}

struct policy
policy_strictest(struct policy a, struct policy b)
{
	return (struct policy){ a.cache && b.cache, MIN(a.ttl, b.ttl), MIN(a.dir_ttl, b.dir_ttl) };
}

int64_t
policy_directory_trust(const struct policy *policy)
{
	return MIN(policy->ttl, policy->dir_ttl);
}

int64_t
policy_trust(const struct policy *policy, ftype3 type, int64_t unchanged_for)
{
	if (type == NF3DIR)
		return policy_directory_trust(policy);
	if (policy->ttl == META_FOREVER)
		return META_FOREVER;
	/* What has just changed may well change again. */
	return MIN(policy->ttl, MAX(unchanged_for, 0));
}

int64_t
policy_answer_life(const struct policy *policy)
{
	return MAX(policy->ttl, MIN_ANSWER_LIFE);
}

bool
version_equal(const fattr3 *a, const fattr3 *b)
{
	return a->size == b->size && nfstime_compare(a->mtime, b->mtime) == 0 &&
	       nfstime_compare(a->ctime, b->ctime) == 0 && a->mode == b->mode && a->uid == b->uid &&
	       a->gid == b->gid && a->nlink == b->nlink && a->type == b->type &&
	       a->fileid == b->fileid;
}

bool
version_was(const fattr3 *attributes, const pre_op_attr *before)
{
	const wcc_attr *then;

	if (before == NULL || !before->attributes_follow)
		return false;
	then = &before->pre_op_attr_u.attributes;
	return attributes->size == then->size &&
	       nfstime_compare(attributes->mtime, then->mtime) == 0 &&
	       nfstime_compare(attributes->ctime, then->ctime) == 0;
}
