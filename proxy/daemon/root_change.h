/* Applies a change of an export's identity, or its withdrawal, to the whole daemon. Main thread. */
#ifndef PROXY_DAEMON_ROOT_CHANGE_H
#define PROXY_DAEMON_ROOT_CHANGE_H

#include "proxy/daemon/parts.h"

/* Tells the metadata cache where the export's mounted directories lie. */
void root_change_place_mounts(struct daemon *daemon, const struct export *export);

void root_change_tick(struct daemon *daemon);

#endif
