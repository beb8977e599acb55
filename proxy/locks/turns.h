/*
 * When a waiter asks the NAS again. The NAS keeps no queue for us, so a host that has had a file
 * for long leaves it free for a moment, in which every other host's waiter asks. Main thread.
 */
#ifndef PROXY_LOCKS_TURNS_H
#define PROXY_LOCKS_TURNS_H

#include "proxy/locks/desk.h"

/* After a refusal. */
void turns_defer(struct petition *wait, int64_t now);

/* Before a lock is added to `held`. */
void turns_note_grant(struct locked_file *file, int64_t now);

/* After one has been taken from it. */
void turns_note_release(struct locked_file *file, int64_t now);

/* Has this host's waiters for the file ask at once. */
void turns_call_next(struct locked_file *file);

#endif
