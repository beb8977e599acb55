/*
 * Deals with lock calls that the kernel has sent to its own lockd, because rpcbind did not list our
 * lock manager. Such calls hang. Before lockd looks at a call, it asks mountd who the caller is, by
 * an upcall on auth.unix.ip, and with no mountd it waits for ever. If mountd does not know the
 * caller, the kernel retries for minutes and then returns EACCES, which programs mistake for a
 * conflicting lock.
 *
 * - While we cannot register, we answer the upcall with a client name that has no exports. lockd
 *   then refuses the lock at once, with ENOLCK.
 * - Once we have registered, we reset the kernel's connection to lockd. The kernel asks rpcbind
 *   again only when that breaks.
 *
 * These functions block, so they must not run on an event loop. One thread at a time.
 */
#ifndef PROXY_LOCKS_MISROUTED_H
#define PROXY_LOCKS_MISROUTED_H

#include "proxy/locks/nlm_rpcb.h"

/* Returns true if an upcall about loopback is unanswered. A running mountd still receives it. */
bool misrouted_upcall_pending(void);

/*
 * Answers the pending upcalls about loopback with a client name that has no exports, valid for a
 * few seconds. Returns true if there were any.
 */
bool misrouted_answer_upcalls(void);

/*
 * On a host that is an NFS server, call this every second. It makes lockd ask mountd about loopback
 * before any lock arrives, and replaces a refusal with our client name. A name from mountd is left
 * alone, so nobody gains or loses access.
 */
void misrouted_replace_refusals(const struct lockd_ports *lockd);

/*
 * Resets the loopback connections from a reserved port to `lockd_port`, except the one from
 * `except_port`. Needs CAP_NET_ADMIN. Returns 0, or the errno of a reset that failed.
 */
int misrouted_reset_conns(bool ipv6, uint16_t lockd_port, uint16_t except_port);

#endif
