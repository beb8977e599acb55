/*
 * Our place in rpcbind as the host's NLM version 4 over TCP, where the kernel looks for a mount's
 * lock manager. lockd keeps its other entries, so its ports can always be read from version 3.
 * These calls wait for rpcbind, so no event loop may make them.
 */
#ifndef PROXY_LOCKS_NLM_RPCB_H
#define PROXY_LOCKS_NLM_RPCB_H

#include <stdbool.h>
#include <stdint.h>

/* Each for IPv4 and IPv6; 0 for none. */
struct lockd_ports {
	uint16_t tcp[2], udp[2];
};

struct daemon_ports {
	uint16_t nfs, nlm; /* `nlm` is 0 while we do not listen */
	bool ipv6;
};

enum nlm_rpcb_status {
	NLM_RPCB_REGISTERED,
	NLM_RPCB_NOT_NEEDED, /* locks = local, and no mount sends lock calls */
	NLM_RPCB_DISABLED,   /* rpcbind = no */
	NLM_RPCB_NO_RPCBIND,
	NLM_RPCB_NO_PORT, /* they could be had, but we do not listen */
	NLM_RPCB_REFUSED,
	NLM_RPCB_NFS_SERVER,         /* the host is one, and its clients need the entries */
	NLM_RPCB_OTHER_DAEMON,       /* they belong to the nfsplusd that rpcbind lists for NFS */
	NLM_RPCB_OTHER_LOCK_MANAGER, /* another program has taken them */
};

/* What is carried from one look to the next. It starts as zeros. */
struct nlm_rpcb_state {
	struct lockd_ports lockd;
	bool lockd_may_start[2]; /* so an entry that is missing is not taken at once */
};

/* May be repeated. Beside an NFS server it gives them back. */
enum nlm_rpcb_status nlm_rpcb_register(struct daemon_ports ours, struct nlm_rpcb_state *state);

/* Makes them lockd's again, or removes them if it is not running. */
void nlm_rpcb_restore(struct daemon_ports ours);

/* Why locks cannot work, and the way out; NULL for NLM_RPCB_REGISTERED and NLM_RPCB_NOT_NEEDED. */
const char *nlm_rpcb_errmsg(enum nlm_rpcb_status status);

#endif
