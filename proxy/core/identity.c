#include "proxy/core/identity.h"

#include <assert.h>

#define BIT(value) (1U << (value))
#define ANY (~0U)

struct vote_list {
	const struct identity_vote *votes;
	size_t count;
};

bool
former_roots_contain(const struct former_roots *former, const nfs_fh3 *handle)
{
	for (size_t i = 0; i < former->count; i++)
		if (handle_matches(&former->handles[i], handle))
			return true;
	return false;
}

void
former_roots_add(struct former_roots *former, const struct handle *handle)
{
	nfs_fh3 view = handle_view(handle);

	if (former_roots_contain(former, &view))
		return;
	if (former->count < FORMER_ROOTS_MAX)
		former->count++;
	for (size_t i = former->count - 1; i > 0; i--)
		former->handles[i] = former->handles[i - 1];
	former->handles[0] = *handle;
}

bool
identity_has_attributes(const struct identity *root, const fattr3 *attributes)
{
	return attributes != NULL && attributes->fsid == root->fsid &&
	       attributes->fileid == root->fileid;
}

const char *
identity_difference(const struct identity *a, const struct identity *b)
{
	nfs_fh3 b_handle = handle_view(&b->handle);

	if (!handle_matches(&a->handle, &b_handle))
		return "root handle";
	if (a->fsid != b->fsid)
		return "fsid";
	return a->fileid != b->fileid ? "root file id" : NULL;
}

const struct identity *
identity_elect(const struct identity *const *found, size_t count, size_t pending)
{
	const struct identity *leader = NULL;
	size_t leader_votes = 0, total_votes = 0;

	for (size_t i = 0; i < count; i++) {
		size_t votes = 0;

		if (found[i] == NULL)
			continue;
		total_votes++;
		for (size_t j = i; j < count; j++)
			votes +=
				found[j] != NULL && identity_difference(found[i], found[j]) == NULL;
		if (votes > leader_votes) {
			leader_votes = votes;
			leader = found[i];
		}
	}
	return pending == 0 || 2 * leader_votes > total_votes + pending ? leader : NULL;
}

/* Counts the votes whose trust and root status are both in the given masks of BIT() values. */
static size_t
count_votes(struct vote_list list, unsigned trust_mask, unsigned status_mask)
{
	size_t found = 0;

	for (size_t i = 0; i < list.count; i++)
		found += (trust_mask & BIT(list.votes[i].trust)) != 0 &&
			 (status_mask & BIT(list.votes[i].root_status)) != 0;
	return found;
}

static const struct identity *
elect_among(struct vote_list list, unsigned trust_mask)
{
	const struct identity *found[IDENTITY_MAX_VOTES];

	for (size_t i = 0; i < list.count; i++) {
		const struct identity_vote *vote = &list.votes[i];
		bool eligible =
			vote->root_status == ROOT_DIFFERENT && (trust_mask & BIT(vote->trust)) != 0;

		found[i] = eligible ? vote->identity : NULL;
	}
	return identity_elect(found, list.count, 0);
}

/* Some presumed server has shown the identity, but we cannot tell which, so all must agree. */
static enum identity_status
decide_presumed(struct vote_list list, const struct identity **new_identity)
{
	unsigned presumed = BIT(TRUST_PRESUMED);

	if (count_votes(list, presumed, ~BIT(ROOT_NO_EXPORT)) == 0)
		return IDENTITY_WITHDRAWN;
	if (count_votes(list, presumed, ~BIT(ROOT_DIFFERENT)) > 0)
		return IDENTITY_UNPROVEN;
	*new_identity = elect_among(list, presumed);
	assert(*new_identity != NULL); /* every presumed server has voted for one */
	for (size_t i = 0; i < list.count; i++)
		if (list.votes[i].trust == TRUST_PRESUMED &&
		    identity_difference(list.votes[i].identity, *new_identity) != NULL)
			return IDENTITY_UNPROVEN;
	return IDENTITY_CHANGED;
}

/*
 * A server that once disagreed with a working server is not believed just because that server is
 * now down. TRUST_DIFFERED servers vote only if no better ones are left. TRUST_WITHDREW and
 * TRUST_DIFFERED servers can withdraw the export only if no confirmed server is silent.
 */
static enum identity_status
decide_confirmed(struct vote_list list, const struct identity **new_identity)
{
	unsigned voters = BIT(TRUST_CONFIRMED) | BIT(TRUST_WITHDREW);
	unsigned refusers = BIT(TRUST_CONFIRMED);

	if (count_votes(list, BIT(TRUST_CONFIRMED), BIT(ROOT_UNKNOWN)) == 0)
		refusers = ~BIT(TRUST_NONE);
	if (count_votes(list, voters, ANY) == 0)
		voters = BIT(TRUST_DIFFERED);
	*new_identity = elect_among(list, voters);
	if (*new_identity != NULL)
		return IDENTITY_CHANGED;
	return count_votes(list, refusers, BIT(ROOT_NO_EXPORT)) > 0 ? IDENTITY_WITHDRAWN
								    : IDENTITY_UNPROVEN;
}

enum identity_status
identity_decide(const struct identity_vote *votes, size_t count, bool wait_for_silent,
		const struct identity **new_identity)
{
	struct vote_list list = { votes, count };

	assert(count <= IDENTITY_MAX_VOTES);
	for (size_t i = 0; i < count; i++)
		if (votes[i].root_status == ROOT_SAME && votes[i].recent)
			return IDENTITY_UNCHANGED;
	if (count_votes(list, ANY, BIT(ROOT_SAME)) > 0 ||
	    (wait_for_silent && count_votes(list, ANY, BIT(ROOT_UNKNOWN)) > 0))
		return IDENTITY_PENDING;
	if (count_votes(list, BIT(TRUST_PRESUMED), ANY) > 0)
		return decide_presumed(list, new_identity);
	return decide_confirmed(list, new_identity);
}
