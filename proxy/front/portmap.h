/* The table of this host's rpcbind. These calls wait for it, so no event loop may make them. */
#ifndef PROXY_FRONT_PORTMAP_H
#define PROXY_FRONT_PORTMAP_H

#include <stdbool.h>
#include <stdint.h>

struct mapping {
	uint32_t program, version;
	const char *netid; /* such as "tcp" or "udp6" */
	const char *host;
	uint16_t port;
	bool by_root; /* from portmap_each(); any user may add an entry */
};

/* Returns false if rpcbind is not running. */
bool portmap_each(void (*visit)(void *context, const struct mapping *mapping), void *context);

/* Fails if it has that program, version and netid already. */
bool portmap_set(const struct mapping *mapping);
bool portmap_unset(const struct mapping *mapping);

#endif
