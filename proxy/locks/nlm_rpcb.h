/*
 * Replaces lockd's rpcbind entries for NLM version 4 over TCP with ours, which is where the kernel
 * looks for a mount's lock manager. lockd keeps its other entries, so its ports can always be read
 * from those for version 3.
 *
 * nlm_rpcb_register() and nlm_rpcb_restore() wait for rpcbind, so no event loop may call them.
 */
#ifndef PROXY_LOCKS_NLM_RPCB_H
#define PROXY_LOCKS_NLM_RPCB_H

#include <stdbool.h>
#include <stdint.h>

/* Index 0 is IPv4 and index 1 is IPv6. A port is 0 if there is none. */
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
	NLM_RPCB_NO_PORT, /* the entries are available, but we do not listen */
	NLM_RPCB_REFUSED,
	NLM_RPCB_NFS_SERVER,         /* this host is an NFS server, which needs them */
	NLM_RPCB_OTHER_DAEMON,       /* they belong to another nfsplusd */
	NLM_RPCB_OTHER_LOCK_MANAGER, /* another program has registered */
};

/* The state that nlm_rpcb_register() keeps between calls. Zero it first. */
struct nlm_rpcb_state {
	struct lockd_ports lockd;
	bool lockd_may_start[2]; /* a missing entry must not be set at once */
};

/*
 * Registers our port, and may be called repeatedly. If another program has a better claim, such as
 * an NFS server on this host, it restores lockd's entries instead.
 */
enum nlm_rpcb_status nlm_rpcb_register(struct daemon_ports ours, struct nlm_rpcb_state *state);

/* Points our entries at lockd again, or removes them if lockd is not running. */
void nlm_rpcb_restore(struct daemon_ports ours);

/*
 * The guard is a child process, nfsplus-guard, that calls nlm_rpcb_restore() if the daemon dies.
 * Start it before any thread or socket exists, and stop it once the daemon has restored the entries
 * itself. Until some thread arms it, it restores nothing, as they may be another daemon's.
 */
void nlm_rpcb_start_guard(void);
void nlm_rpcb_arm_guard(struct daemon_ports ours);
void nlm_rpcb_stop_guard(void);

/* Returns why locks cannot work and how to fix that, or NULL if `status` is no error. */
const char *nlm_rpcb_errmsg(enum nlm_rpcb_status status);

#endif
