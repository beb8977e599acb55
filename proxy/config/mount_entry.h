/* Tells this daemon's mounts from others in the mount table. Any thread. */
#ifndef PROXY_CONFIG_MOUNT_ENTRY_H
#define PROXY_CONFIG_MOUNT_ENTRY_H

#include <mntent.h>

#include "proxy/config/config.h"

bool mount_entry_is_ours(const struct mntent *mount, const struct config *config);

/* The path that was mounted, or NULL for a mount of another's. A bind mount has its own folder. */
const char *mount_entry_source_if_ours(const struct mntent *mount, const struct config *config);

/* Each takes the kernel's list of options. Whether any kind of lock goes to a lock manager. */
bool mount_entry_sends_locks(const char *options);

/* What is wrong with the locks of a mount of ours; or NULL. */
const char *mount_entry_lock_error(const char *options, enum config_locks locks);

/* How to mount it instead. */
#define MOUNT_ENTRY_LOCK_FIX                                                                       \
	"without nolock and local_lock, with the drop-in that nfsplus mount-config prints, or "    \
	"set locks = local"

#endif
