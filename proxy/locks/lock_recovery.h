/*
 * Makes the NAS's locks of an owner match what the kernel believes. It sends the owner's pending
 * unlocks, and it checks, reclaims or retakes ranges that the NAS may have lost. That is needed
 * after an UNLOCK, after a call whose outcome is unknown, and after a restart of either side. Main
 * thread only.
 */
#ifndef PROXY_LOCKS_LOCK_RECOVERY_H
#define PROXY_LOCKS_LOCK_RECOVERY_H

#include "proxy/locks/lock_table.h"

/* Returns true if it has sent such a call. The owner must be idle, and its nlm_host ready. */
bool lock_recovery_step(struct lock_owner *owner, int64_t now);

#endif
