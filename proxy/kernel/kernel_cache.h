/*
 * Makes this host's kernel revalidate what it has cached of files that have changed, so that
 * programs see a change as soon as the daemon does. caching.md describes the behaviour.
 *
 * The workers record in kernel_files.h which attributes the kernel gets. An invalidation or a
 * refresh queues those of the files that it covers, and the main thread passes them in batches to
 * the process of kernel_helper.h. Each export has a helper of its own, from its first batch on, so
 * that a NAS that hangs holds up no other.
 *
 * Only the main thread may call these functions, except where noted.
 */
#ifndef PROXY_KERNEL_KERNEL_CACHE_H
#define PROXY_KERNEL_KERNEL_CACHE_H

#include <event2/event.h>
#include <jansson.h>

#include "metacache/metacache.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"

/* A struct kernel_caches has a struct kernel_cache for each cached export. */
struct kernel_caches;
struct kernel_cache;

struct kernel_caches *kernel_caches_new(struct event_base *base, const struct config *config);

/* Sets export->kernel, unless `meta_export` is NULL or the daemon lacks the capability. */
void kernel_caches_add_export(struct kernel_caches *caches, struct export *export,
			      struct meta_export *meta_export);

/* Call this a few times a second. */
void kernel_caches_tick(struct kernel_caches *caches, int64_t now);

/* Kills the helpers without waiting for them, and starts no others. */
void kernel_caches_stop(struct kernel_caches *caches);

/* Call this once the workers have stopped. It fails as workqueue_free() does. */
bool kernel_caches_free(struct kernel_caches *caches);

/* Returns the `kernel_cache` member of the status. */
json_t *kernel_caches_report(const struct kernel_caches *caches);

/* The functions below do nothing for a NULL `cache`. */

/*
 * These report that an object, or anything at or below a directory, may have changed. A `top` of
 * NULL is the whole export. The metadata cache must have been told first.
 */
void kernel_cache_invalidate(struct kernel_cache *cache, const nfs_fh3 *object);
void kernel_cache_invalidate_tree(struct kernel_cache *cache, const nfs_fh3 *top);

/* Returns true while changes that were reported by `at` wait, and can be worked on. */
bool kernel_cache_is_behind(struct kernel_cache *cache, int64_t at);

/* Workers call the functions below. */

/* Like kernel_cache_invalidate(), but the work may begin only at the next tick. */
void kernel_cache_invalidate_later(struct kernel_cache *cache, const nfs_fh3 *object);

/*
 * Returns true for a call that must fail: the helper's LOOKUP of "..". Linux sends it to find the
 * place of a directory that it was asked to open by handle and has no name cached for. Nothing
 * below such a directory is cached either. If it got an answer, it would list the parent, and cache
 * names under a directory that may never be connected to a mount. It cannot free those, and the
 * unmount then crashes the host with "Busy inodes after unmount".
 */
bool kernel_cache_refuses(const struct kernel_cache *cache, const struct call *call);

/*
 * Returns true if the reply to a call that arrived at `called_at` must wait, because it would let a
 * directory be mounted while the helper opens it. Until its LOOKUP is refused, the helper holds a
 * disconnected dentry of the directory. The mount would take that as its root, with the same crash
 * at the unmount. The helper is kept off such a directory, so ask again soon.
 */
bool kernel_cache_delays(struct kernel_cache *cache, struct request *request, int64_t called_at,
			 int64_t now);

/*
 * Returns true if the request must be sent again, with the caller that this has given it. With
 * subtree_check, nfsd calls a handle stale if the caller may not search the directories above it,
 * as a squashed root often may not. On that reply to the helper's GETATTR, the kernel would fail
 * every program that has the file open. So the NAS is asked again for the file's last user.
 */
bool kernel_cache_change_caller(struct kernel_cache *cache, struct request *request);

/* Records the reply to a client's call that arrived at `called_at`, before it is translated. */
void kernel_cache_record(struct kernel_cache *cache, struct request *request, int64_t called_at,
			 int64_t now);

/*
 * Keeps the helper off the mounts for a moment, as one is about to be unmounted. Returns how long
 * it may need to leave them, which is 0 if it is idle.
 */
int64_t kernel_cache_pause(struct kernel_cache *cache);

#endif
