#include "proxy/locks/revalidate.h"

#include "proxy/meta/meta.h"

void
revalidate(const struct service *service, const struct export *export, const struct handle *file)
{
	struct meta_export *volume =
		export != NULL ? meta_find_export(service->meta, export) : NULL;
	nfs_fh3 handle = handle_view(file);

	if (volume != NULL)
		metacache_invalidate(volume, &handle, meta_now());
}
