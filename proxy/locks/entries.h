/*
 * Our place in rpcbind as the host's NLM version 4 over TCP, where the kernel looks for a mount's
 * lock manager. lockd keeps its other entries, so its ports can always be read from version 3.
 * These calls wait for rpcbind, so no event loop may make them.
 */
#ifndef PROXY_LOCKS_ENTRIES_H
#define PROXY_LOCKS_ENTRIES_H

#include <stdbool.h>
#include <stdint.h>

/* Each for IPv4 and IPv6; 0 for none. */
struct lockd_ports {
	uint16_t tcp[2], udp[2];
};

struct our_ports {
	uint16_t nfs, nlm; /* `nlm` is 0 while we do not listen */
	bool ipv6;
};

enum standing {
	STANDING_HELD,
	STANDING_UNWANTED,  /* locks = local, and no mount sends lock calls */
	STANDING_FORBIDDEN, /* rpcbind = no */
	STANDING_NO_RPCBIND,
	STANDING_NO_PORT, /* they could be had, but we do not listen */
	STANDING_REFUSED,
	STANDING_NFS_SERVER,   /* the host is one, and its clients need the entries */
	STANDING_OTHER_DAEMON, /* they belong to the nfsplusd that rpcbind lists for NFS */
	STANDING_LOCK_MANAGER, /* another program has taken them */
};

/* What is carried from one look to the next. It starts as zeros. */
struct entries_memory {
	struct lockd_ports lockd;
	bool lockd_may_start[2]; /* so an entry that is missing is not taken at once */
};

/* May be repeated. Beside an NFS server it gives them back. */
enum standing entries_take(struct our_ports ours, struct entries_memory *memory);

/* Makes them lockd's again, or removes them if it is not running. */
void entries_give_back(struct our_ports ours);

/* Why locks cannot work, and the way out; NULL for STANDING_HELD and STANDING_UNWANTED. */
const char *standing_trouble(enum standing standing);

#endif
