/* Our entries in this host's rpcbind. These calls wait for it, so no event loop may make them. */
#ifndef PROXY_FRONT_RPCBIND_H
#define PROXY_FRONT_RPCBIND_H

#include <stdbool.h>

enum rpcbind_status {
	RPCBIND_REGISTERED,
	RPCBIND_NOT_RUNNING,
	RPCBIND_OTHER_SERVER,
	RPCBIND_REFUSED,
};

/* May be repeated. Entries that a killed daemon left for this port count as ours. */
enum rpcbind_status rpcbind_register(unsigned port, bool ipv6);

/* Leaves another server's entries alone. */
void rpcbind_unregister(unsigned port);

const char *rpcbind_status_text(enum rpcbind_status status);

#endif
