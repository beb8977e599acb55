#include "proxy/invalidation/inval_apply.h"

#include "proxy/blocks/blocks.h"
#include "proxy/kernel/kernel_cache.h"
#include "proxy/meta/meta.h"

static void
apply_to_daemon(const struct inval_caches *caches, const struct inval_event *event)
{
	nfs_fh3 object = handle_view(&event->object);
	int64_t now = meta_now();

	switch (event->kind) {
	case INVAL_CHECK:
		metacache_revalidate(caches->meta_export, &object, now);
		break;
	case INVAL_CHANGED:
		metacache_invalidate(caches->meta_export, &object, now);
		break;
	case INVAL_DATA:
		metacache_invalidate(caches->meta_export, &object, now);
		blocks_drop_file(caches->blocks, caches->export, &object, 0);
		break;
	case INVAL_MOVED:
		metacache_note_rename(caches->meta_export, &object, event->new_dir_hash, now);
		break;
	case INVAL_FILES:
		metacache_refresh_files(caches->meta_export, &object, now);
		break;
	case INVAL_TREE:
		metacache_refresh(caches->meta_export, &object, now);
		break;
	case INVAL_ALL:
		metacache_refresh_all(caches->meta_export, now);
		break;
	}
}

/* The kernel comes last, so that the calls that it then makes get the new state. */
void
inval_apply(const struct inval_caches *caches, const struct inval_event *event)
{
	struct kernel_cache *kernel = caches->export->kernel;
	nfs_fh3 object = handle_view(&event->object);

	apply_to_daemon(caches, event);
	if (event->kind == INVAL_ALL)
		kernel_cache_invalidate_tree(kernel, NULL);
	else if (event->kind == INVAL_FILES || event->kind == INVAL_TREE)
		kernel_cache_invalidate_tree(kernel, &object);
	else
		kernel_cache_invalidate(kernel, &object);
}
