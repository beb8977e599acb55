/*
 * Makes a lock fail, instead of hang, when the kernel has sent it to its own lockd.
 *
 * Before lockd looks at a call, it asks mountd who the caller is (an upcall on auth.unix.ip), and
 * on a host that is no NFS server it waits for ever. Given a client name that has no exports, it
 * refuses the lock with ENOLCK. Any one thread that may block.
 */
#ifndef PROXY_LOCKS_UPCALLS_H
#define PROXY_LOCKS_UPCALLS_H

#include <stdbool.h>

/* Whether an upcall about loopback has no answer yet. A mountd that runs still gets it. */
bool upcalls_pending(void);

/* Answers those upcalls, for the next few seconds. Returns whether there was one. */
bool upcalls_answer(void);

#endif
