/*
 * Checks that none of the daemon's own files lies on a mount that it serves, where it would
 * deadlock waiting for itself. The check never touches such a mount, which hangs while the daemon
 * is not running. Only the main thread may call this.
 */
#ifndef PROXY_DAEMON_OWN_MOUNTS_H
#define PROXY_DAEMON_OWN_MOUNTS_H

#include "proxy/config/config.h"

/* Checks state_dir, dirs, the control socket, the certificates and the log. Logs a failure. */
bool own_mounts_check(const struct config *config);

#endif
