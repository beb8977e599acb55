/* Has the caches look again at a file that another host may have had. Main thread. */
#ifndef PROXY_LOCKS_LOCK_REVALIDATE_H
#define PROXY_LOCKS_LOCK_REVALIDATE_H

#include "nfs/handle.h"
#include "proxy/front/front.h"

/* The export may be NULL. The handle is the NAS's. */
void lock_revalidate(const struct service *service, const struct export *export,
		     const struct handle *file);

#endif
