/*
 * The state machine of a lock_owner. It serves the owner's requests in order, with at most one call
 * or log write in progress.
 *
 * Two rules let locks survive a crash. An owner's svid is synced to the lock log before the NAS
 * sees it, and a range is written to the log before the kernel is told that it is granted. Main
 * thread only.
 */
#ifndef PROXY_LOCKS_LOCK_FSM_H
#define PROXY_LOCKS_LOCK_FSM_H

#include "proxy/locks/lock_table.h"

/*
 * Queues a copy of `init` with the owner that `kernel_owner` names on `file`, and creates that
 * owner if necessary. Takes ownership of `init->reply`.
 */
void lock_fsm_submit(struct lock_table *table, struct locked_file *file,
		     const struct kernel_owner *kernel_owner, const struct lock_request *init);

/*
 * Advances the lock_owner `argument` as far as possible, and frees it if nothing is left of it.
 * This is the callback of the owner's timer; see lock_table.run_owner.
 */
void lock_fsm_run(evutil_socket_t fd, short what, void *argument);

#endif
