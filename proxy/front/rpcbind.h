/* Our entries in this host's rpcbind. These calls wait for it, so no event loop may make them. */
#ifndef PROXY_FRONT_RPCBIND_H
#define PROXY_FRONT_RPCBIND_H

#include <stdbool.h>

enum registration {
	REGISTRATION_DONE,
	REGISTRATION_NO_RPCBIND,
	REGISTRATION_OTHER_SERVER,
	REGISTRATION_REFUSED,
};

/* May be repeated. Entries that a killed daemon left for this port count as ours. */
enum registration rpcbind_register(unsigned port, bool ipv6);

/* Leaves another server's entries alone. */
void rpcbind_unregister(unsigned port);

const char *registration_text(enum registration registration);

#endif
