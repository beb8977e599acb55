#include "proxy/link/identity.h"

const char *
identity_difference(const struct identity *a, const struct identity *b)
{
	nfs_fh3 b_handle = handle_view(&b->handle);

	if (!handle_is(&a->handle, &b_handle))
		return "root handle";
	if (a->fsid != b->fsid)
		return "fsid";
	return a->fileid != b->fileid ? "root file id" : NULL;
}

const struct identity *
identity_elect(const struct identity *const *found, size_t count, size_t pending)
{
	const struct identity *leader = NULL;
	size_t most = 0, cast = 0;

	for (size_t i = 0; i < count; i++) {
		size_t votes = 0;

		if (found[i] == NULL)
			continue;
		cast++;
		for (size_t j = i; j < count; j++)
			votes +=
				found[j] != NULL && identity_difference(found[i], found[j]) == NULL;
		if (votes > most) {
			most = votes;
			leader = found[i];
		}
	}
	return pending == 0 || 2 * most > cast + pending ? leader : NULL;
}
