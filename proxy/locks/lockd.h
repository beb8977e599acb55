/* Calls to this host's own lockd, which wakes the programs that wait for a lock. Main thread. */
#ifndef PROXY_LOCKS_LOCKD_H
#define PROXY_LOCKS_LOCKD_H

#include "proxy/link/nas_conn.h"
#include "proxy/locks/nlm_rpcb.h"

struct lockd_conn {
	struct nas_conn *rpc_conn; /* or NULL */
	_Atomic int64_t last_reply_at;
};

struct lockd {
	struct event_base *base;
	struct lockd_ports ports;   /* set by the owner */
	struct lockd_conn conns[2]; /* IPv4, IPv6 */
};

/* It believes a call only from the address that was mounted. False if it is not running. */
bool lockd_send(struct lockd *lockd, bool ipv6, struct rpc_task *task);

/*
 * Hands on another NAS's callback, for a mount that is none of ours. That too is believed only from
 * the mount's address, so it goes as a datagram from `from`, which takes CAP_NET_ADMIN. lockd
 * answers the NAS itself.
 */
void lockd_relay(const struct lockd *lockd, const struct buffer *record, union address from,
		 union address to);
bool lockd_can_relay(void);

/* Of our connection to it, or 0. */
uint16_t lockd_source_port(const struct lockd *lockd, bool ipv6);

void lockd_tick(struct lockd *lockd, int64_t now);
void lockd_close(struct lockd *lockd);

#endif
