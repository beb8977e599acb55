/* Tells this daemon's mounts from others in the mount table. Any thread. */
#ifndef PROXY_CONFIG_MOUNTS_H
#define PROXY_CONFIG_MOUNTS_H

#include <mntent.h>

#include "proxy/config/config.h"

bool mount_is_ours(const struct mntent *mount, const struct config *config);

#endif
