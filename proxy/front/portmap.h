/* The table of this host's rpcbind. These calls wait for it, so no event loop may make them. */
#ifndef PROXY_FRONT_PORTMAP_H
#define PROXY_FRONT_PORTMAP_H

#include <stdbool.h>
#include <stdint.h>

struct portmap_entry {
	uint32_t program, version;
	const char *netid; /* such as "tcp" or "udp6" */
	const char *host;
	uint16_t port;
	bool owned_by_root; /* from portmap_for_each(); any user may add an entry */
};

/* Returns false if rpcbind is not running. */
bool portmap_for_each(void (*visit)(void *context, const struct portmap_entry *mapping),
		      void *context);

/* Fails if it has that program, version and netid already. */
bool portmap_set(const struct portmap_entry *mapping);
bool portmap_unset(const struct portmap_entry *mapping);

#endif
