/*
 * Makes a lock fail, instead of hang, when the kernel has sent it to its own lockd.
 *
 * Before lockd looks at a call, it asks mountd who the caller is (an upcall on auth.unix.ip). With
 * no mountd it waits for ever. If mountd does not know the caller, the kernel retries for minutes
 * and then gives EACCES, which programs take for a lock that is held. Given a client name that has
 * no exports, lockd refuses the lock at once, with ENOLCK. Any one thread that may block.
 */
#ifndef PROXY_LOCKS_MISROUTED_H
#define PROXY_LOCKS_MISROUTED_H

#include "proxy/locks/nlm_rpcb.h"

/* Whether an upcall about loopback has no answer yet. A mountd that runs still gets it. */
bool misrouted_upcall_pending(void);

/* Answers those upcalls, for the next few seconds. Returns whether there was one. */
bool misrouted_answer_upcalls(void);

/*
 * For an NFS server, every second: has mountd asked about loopback before any lock comes, and puts
 * that name in place of a refusal. A name that mountd gives stays, so nobody gains or loses access.
 */
void misrouted_replace_refusals(const struct lockd_ports *lockd);

#endif
