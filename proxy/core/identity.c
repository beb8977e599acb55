#include "proxy/core/identity.h"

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
