/*
 * Brings what the NAS has of a holding into line with what the kernel believes: after an UNLOCK, a
 * call whose outcome is unknown, and a restart of either side. Main thread.
 */
#ifndef PROXY_LOCKS_LOCK_RECOVERY_H
#define PROXY_LOCKS_LOCK_RECOVERY_H

#include "proxy/locks/lock_table.h"

/* For an idle holding whose line is ready. Returns whether it has sent a call. */
bool lock_recovery_step(struct lock_owner *owner, int64_t now);

#endif
