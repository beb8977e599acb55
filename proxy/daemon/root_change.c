#include "proxy/daemon/root_change.h"

#include "proxy/meta/meta.h"
#include "proxy/state/mounted_paths.h"

void
root_change_place_mounts(struct daemon *daemon, const struct export *export)
{
	mounted_paths_set_mount_points(export->mounts,
				       meta_find_export(daemon->service.meta, export), meta_now());
}

static void
change_root(struct daemon *daemon, struct monitor *monitor, struct meta_export *meta_export)
{
	worker_pool_pause(daemon->workers);
	monitor_change_identity(monitor);
	if (meta_export != NULL) {
		nfs_fh3 root = handle_view(&monitor->export->root.handle);

		metacache_replace_root(meta_export, &root, meta_now());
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
		struct meta_export *meta_export =
			meta_find_export(daemon->service.meta, monitor->export);

		if (monitor->identity_status == IDENTITY_CHANGED)
			change_root(daemon, monitor, meta_export);
		if (monitor_take_withdrawal(monitor) && meta_export != NULL)
			metacache_refresh_all(meta_export, meta_now());
	}
}
