/*
 * Works through a holding's petitions, one step at a time. What the kernel is told is in the
 * logbook first, and so is every owner that the NAS may know. Main thread.
 */
#ifndef PROXY_LOCKS_LOCK_FSM_H
#define PROXY_LOCKS_LOCK_FSM_H

#include "proxy/locks/lock_table.h"

/* Takes over the model's asker. */
void lock_fsm_submit(struct lock_table *table, struct locked_file *file,
		     const struct kernel_owner *kernel_owner, const struct lock_request *init);

/* For desk->advance. */
void lock_fsm_run(evutil_socket_t fd, short what, void *argument);

#endif
