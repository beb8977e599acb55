/* Reads and changes this host's rpcbind table. These block, so no event loop may call them. */
#ifndef PROXY_FRONT_PORTMAP_H
#define PROXY_FRONT_PORTMAP_H

#include <stdbool.h>
#include <stdint.h>

struct portmap_entry {
	uint32_t program, version;
	const char *netid; /* such as "tcp" or "udp6" */
	const char *host;
	uint16_t port;
	bool owned_by_root; /* set by portmap_for_each(); any user can add an entry */
};

/* Returns false if rpcbind is not running. */
bool portmap_for_each(void (*visit)(void *context, const struct portmap_entry *mapping),
		      void *context);

/* Fails if rpcbind already has an entry with that program, version and netid. */
bool portmap_set(const struct portmap_entry *mapping);
bool portmap_unset(const struct portmap_entry *mapping);

#endif
