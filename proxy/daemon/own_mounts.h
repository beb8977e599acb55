/*
 * Finds files that lie on a mount of this very daemon, where using them would have it wait for
 * itself. It never touches such a mount, which hangs while the daemon is away. Main thread.
 */
#ifndef PROXY_DAEMON_OWN_MOUNTS_H
#define PROXY_DAEMON_OWN_MOUNTS_H

#include "proxy/config/config.h"

/* Checks state_dir, dirs, the control socket, certificates and the log. Says why on failure. */
bool own_mounts_check(const struct config *config);

#endif
