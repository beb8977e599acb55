#include "proxy/daemon/roots.h"

#include "proxy/meta/meta.h"
#include "proxy/state/mounted_paths.h"

void
root_change_place_mounts(struct daemon *daemon, const struct export *export)
{
	mounted_paths_place(export->mounts, meta_volume(daemon->service.meta, export), meta_now());
}

static void
change_root(struct daemon *daemon, struct monitor *monitor, struct volume *volume)
{
	worker_pool_pause(daemon->workers);
	monitor_change_identity(monitor);
	if (volume != NULL) {
		nfs_fh3 root = handle_view(&monitor->export->root.handle);

		metacache_replace_root(volume, &root, meta_now());
	}
	root_change_place_mounts(daemon, monitor->export);
	worker_pool_resume(daemon->workers);
}

void
root_change_tick(struct daemon *daemon)
{
	/* The saved metadata is loaded and written under one root. */
	if (daemon->stopping || !meta_loaded(daemon->service.meta))
		return;
	for (size_t i = 0; i < daemon->service.config->export_count; i++) {
		struct monitor *monitor = daemon->monitors[i];
		struct volume *volume = meta_volume(daemon->service.meta, monitor->export);

		if (monitor->review == REVIEW_CHANGED)
			change_root(daemon, monitor, volume);
		if (monitor_take_withdrawal(monitor) && volume != NULL)
			metacache_refresh_all(volume, meta_now());
	}
}
