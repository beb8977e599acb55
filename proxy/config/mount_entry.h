/*
 * Decides whether an entry of the mount table is a mount of this daemon, and checks its lock
 * options. Any thread may call these functions.
 */
#ifndef PROXY_CONFIG_MOUNT_ENTRY_H
#define PROXY_CONFIG_MOUNT_ENTRY_H

#include <mntent.h>

#include "proxy/config/config.h"

/* Returns whether this is an NFSv3 mount of the loopback address and the daemon's port. */
bool mount_entry_is_ours(const struct mntent *mount, const struct config *config);

/*
 * Returns the path that was mounted, or NULL if the mount is not ours. For a bind mount, it is the
 * path of the directory that was bound.
 */
const char *mount_entry_source_if_ours(const struct mntent *mount, const struct config *config);

/*
 * Returns whether the kernel sends any kind of lock to a lock manager. Here and below, `options` is
 * the mount's option list from the mount table.
 */
bool mount_entry_sends_locks(const char *options);

/* Returns what is wrong with the lock options of one of our mounts, or NULL if nothing is. */
const char *mount_entry_lock_error(const char *options, enum config_locks locks);

/* This fix for mount_entry_lock_error() completes a sentence such as "mount it again". */
#define MOUNT_ENTRY_LOCK_FIX                                                                       \
	"without nolock and local_lock, with the drop-in that nfsplus mount-config prints, or "    \
	"set locks = local"

#endif
