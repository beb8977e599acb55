#include "proxy/locks/lock_revalidate.h"

#include "proxy/meta/meta.h"

void
lock_revalidate(const struct service *service, const struct export *export,
		const struct handle *file)
{
	struct meta_export *cache = export != NULL ? meta_find_export(service->meta, export) : NULL;
	nfs_fh3 handle = handle_view(file);

	if (cache != NULL)
		metacache_invalidate(cache, &handle, meta_now());
}
