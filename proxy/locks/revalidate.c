#include "proxy/locks/revalidate.h"

#include "proxy/blocks/blocks.h"
#include "proxy/meta/meta.h"

#define ALL_DATASETS UINT64_MAX

void
revalidate(const struct service *service, const struct export *export, const struct handle *file)
{
	struct volume *volume = export != NULL ? meta_volume(service->meta, export) : NULL;
	nfs_fh3 handle = handle_view(file);
	struct file_view view;

	if (volume == NULL)
		return;
	metacache_revalidate(volume, &handle, meta_now());
	metacache_view(volume, &handle, NULL, meta_now(), &view);
	/* It may have changed within one tick of the NAS's clock, behind what was read ahead. */
	if (service->blocks != NULL && view.known && view.cached && !view.ripe)
		blocks_drop_file(service->blocks, export, &handle, ALL_DATASETS);
}
