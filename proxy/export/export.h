/*
 * The state of one export that all threads share. The registry sets its handle tag and identity,
 * and the monitor manages its links. The fields that are not atomic change only at start-up or
 * while the workers pause, except as noted for `identified`.
 */
#ifndef PROXY_EXPORT_EXPORT_H
#define PROXY_EXPORT_EXPORT_H

#include <stdatomic.h>

#include "metacache/nas_clock.h"
#include "proxy/core/identity.h"
#include "proxy/link/link.h"

struct export
{
	const struct config_export *config;

	/*
	 * These fields make up struct handle_tag. A worker that meets a NAS handle that it cannot
	 * wrap leaves a copy in `handle_wanted`, for the registry to take and free. The registry
	 * then saves and sets `bare_size` or another template. It sets `bare_refused` if it can do
	 * neither, and `handle_unsaved` while it cannot save them.
	 */
	uint32_t id;
	uint8_t slot;
	bool slot_inherited; /* a removed export had `slot`, so our handles must not use it */
	_Atomic uint8_t bare_size;
	_Atomic uint16_t template_count; /* `templates` is valid once this is not 0 */
	const struct handle_template *templates;
	struct handle *_Atomic handle_wanted;
	atomic_bool bare_refused, handle_unsaved;

	/*
	 * `root` and `former` are valid once `identified` is true, and are written before it is
	 * set. After that they change only while the workers pause.
	 */
	atomic_bool identified;
	struct identity root;
	struct former_roots former;

	struct mounted_paths *mounts; /* owned by the registry */
	atomic_bool mounted;          /* a MNT has succeeded since `root` last changed */
	atomic_bool root_refused;     /* the NAS refused the root, and no MNT has got it since */

	/* A worker leaves a malloc'd path here for the monitor; see `wanted` in export_check.h. */
	char *_Atomic wanted_path;

	atomic_bool rejected; /* all of its links are rejected */
	struct linkset links;
	struct nas_clock *clock;
	struct fences *fences; /* NULL until the export's pipeline is set up */
	struct blocks *blocks; /* likewise, and NULL if the caches are omitted */

	struct kernel_cache *kernel; /* or NULL; see kernel_caches_add_export() */
};

/*
 * The settings in force, and the exports that they describe. Any thread may read it. A reload
 * replaces `config` while the workers are paused, so nothing may keep a pointer into the settings
 * from one event to the next.
 */
struct active_config {
	const struct config *config;
	struct export *exports; /* CONFIG_MAX_EXPORTS of them, indexed as in `config` */
};

/* Returns whether the NAS does not export `path` itself, but only directories below it. */
static inline bool
export_is_prefix(const struct export *export)
{
	return export->identified && export->root.path[0] != '\0';
}

/* Returns the handle at the top of an identified export's tree, which is empty for a prefix. */
static inline nfs_fh3
export_root_handle(const struct export *export)
{
	nfs_fh3 root = handle_view(&export->root.handle);

	if (export_is_prefix(export))
		root.data.data_len = 0;
	return root;
}

/*
 * All exports come from one address, and Linux takes exports with the same address and fsid for one
 * file system. Clients keep the result across upgrades, so the formula must never change.
 */
static inline uint64_t
export_client_fsid(const struct export *export, uint64_t nas_fsid)
{
	return nas_fsid ^ (export->id + UINT64_C(1)) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline struct handle_tag
export_tag(const struct export *export)
{
	struct handle_tag tag = { .id = export->id,
				  .slot = export->slot_inherited ? HANDLE_NO_SLOT : export->slot,
				  .bare_size = export->bare_size };

	/* This is read after `bare_size`, so that the templates that take precedence are seen. */
	tag.template_count = export->template_count;
	if (tag.template_count > 0)
		tag.templates = export->templates;
	return tag;
}

#endif
