/*
 * When a waiter asks the NAS again. The NAS keeps no queue for us, so a host that has had a file
 * for long leaves it free for a moment, in which every other host's waiter asks. Main thread.
 */
#ifndef PROXY_LOCKS_LOCK_RETRY_H
#define PROXY_LOCKS_LOCK_RETRY_H

#include "proxy/locks/lock_table.h"

/* After a refusal. */
void schedule_retry(struct lock_request *waiter, int64_t now);

/* Before a lock is added to `held`. */
void record_grant_time(struct locked_file *file, int64_t now);

/* After one has been taken from it. */
void record_unlock_time(struct locked_file *file, int64_t now);

/* Has this host's waiters for the file ask at once. */
void lock_table_wake_waiters(struct locked_file *file);

#endif
