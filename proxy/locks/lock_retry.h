/*
 * Decides when a blocked request is sent to the NAS again. We poll, and take no place in the NAS's
 * queue. For fairness, a host that has had a file locked for long leaves it free until the waiters
 * of all other hosts have polled once. Main thread only.
 */
#ifndef PROXY_LOCKS_LOCK_RETRY_H
#define PROXY_LOCKS_LOCK_RETRY_H

#include "proxy/locks/lock_table.h"

/* Sets `retry_at` after a denial, with exponential backoff and jitter. */
void schedule_retry(struct lock_request *waiter, int64_t now);

/* Call this before a range is added to an owner's `held`. */
void record_grant_time(struct locked_file *file, int64_t now);

/* Call this after a range has been removed from an owner's `held`. */
void record_unlock_time(struct locked_file *file, int64_t now);

/* Makes all blocked requests for `file` retry at once. */
void lock_table_wake_waiters(struct locked_file *file);

#endif
