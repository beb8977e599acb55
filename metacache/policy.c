#include "metacache/policy.h"

#include <sys/param.h>

/* As long as Linux's client trusts a file's attributes at the least. */
#define DEFAULT_VOUCH (3 * META_SECOND)
#define MIN_ANSWER_LIFE (60 * META_SECOND)

/* How far this host's clock may be ahead of the NAS's. */
#define MAX_SKEW (600 * META_SECOND)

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

static int64_t
changed_at(const fattr3 *attributes)
{
	return attributes->ctime.seconds * META_SECOND + attributes->ctime.nseconds;
}

int64_t
policy_directory_trust(const struct policy *policy)
{
	return MIN(policy->ttl, policy->dir_ttl);
}

int64_t
policy_trust(const struct policy *policy, const fattr3 *attributes, int64_t checked_at)
{
	if (attributes->type == NF3DIR)
		return policy_directory_trust(policy);
	if (policy->ttl == META_FOREVER)
		return META_FOREVER;
	/* What has just changed may well change again. */
	return MIN(policy->ttl, MAX(checked_at - changed_at(attributes), 0));
}

int64_t
policy_vouch(const struct policy *policy, const fattr3 *attributes, int64_t checked_at)
{
	return policy->ttl == 0 ? DEFAULT_VOUCH : policy_trust(policy, attributes, checked_at);
}

int64_t
policy_answer_life(const struct policy *policy)
{
	return MAX(policy->ttl, MIN_ANSWER_LIFE);
}

bool
version_is_ripe(const fattr3 *attributes, int64_t seen_at, int64_t read_at)
{
	return read_at - seen_at >= POLICY_RIPENING || read_at - changed_at(attributes) >= MAX_SKEW;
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
