/*
 * Invalidates the cached attributes of a file that has just been locked, because another host may
 * have changed it. Main thread only.
 */
#ifndef PROXY_LOCKS_LOCK_REVALIDATE_H
#define PROXY_LOCKS_LOCK_REVALIDATE_H

#include "nfs/handle.h"
#include "proxy/front/front.h"

/* `export` may be NULL. `file` is the NAS's handle. */
void lock_revalidate(const struct service *service, const struct export *export,
		     const struct handle *file);

#endif
