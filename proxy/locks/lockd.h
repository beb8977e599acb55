/*
 * The client of this host's own lockd. A program that waits for a lock is woken by a GRANTED
 * callback to lockd. Main thread only.
 */
#ifndef PROXY_LOCKS_LOCKD_H
#define PROXY_LOCKS_LOCKD_H

#include "proxy/link/nas_conn.h"
#include "proxy/locks/nlm_rpcb.h"

struct lockd_conn {
	struct nas_conn *rpc_conn; /* NULL while not connected */
	_Atomic int64_t last_reply_at;
};

struct lockd {
	struct event_base *base;
	struct lockd_ports ports;   /* kept up to date by nlm_register.c */
	struct lockd_conn conns[2]; /* IPv4 and IPv6 */
};

/*
 * Sends a call to lockd, connecting first if necessary. `ipv6` must match the mount, because lockd
 * accepts a callback only from the mounted address. Returns false if lockd is not running or no
 * socket can be opened.
 */
bool lockd_send(struct lockd *lockd, bool ipv6, struct rpc_task *task);

/*
 * Forwards a callback that a NAS has sent for a mount that is not ours. lockd accepts it only from
 * that NAS's address, so it is sent as a datagram with the source `from`, which needs
 * CAP_NET_ADMIN. lockd replies to the NAS directly.
 */
void lockd_relay(const struct lockd *lockd, const struct buffer *record, union address from,
		 union address to);
bool lockd_can_relay(void);

/* Returns the local port of our connection to lockd, or 0. */
uint16_t lockd_source_port(const struct lockd *lockd, bool ipv6);

/* Closes connections that have been idle or silent for a while. */
void lockd_tick(struct lockd *lockd, int64_t now);
void lockd_close(struct lockd *lockd);

#endif
