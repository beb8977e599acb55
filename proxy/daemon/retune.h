/* Brings every part of the running daemon in line with a new config. Main thread. */
#ifndef PROXY_DAEMON_RETUNE_H
#define PROXY_DAEMON_RETUNE_H

#include "proxy/config/reload_plan.h"
#include "proxy/daemon/keyring.h"
#include "proxy/daemon/parts.h"

/* Takes the config and its keyring over, and frees the old ones. It cannot fail. */
void apply_config(struct daemon *daemon, struct config *config, struct keyring *keyring,
		  struct reload_plan *plan);

#endif
