/*
 * Saves the lock owners in state_dir/locks.jsonl, and restores them at the start. formats.md
 * describes the file. Each change appends a line, and the file is compacted when it has grown
 * enough. A thread of its own does the writing, and lines that are added during one write share the
 * next. Main thread only.
 */
#ifndef PROXY_LOCKS_LOCK_LOG_H
#define PROXY_LOCKS_LOCK_LOG_H

#include <stdio.h>

#include "proxy/locks/lock_table.h"

/* Restores the owners and sets `table->log`. Blocks on the disk, and logs a failure. */
bool lock_log_open(struct lock_table *table, const char *state_dir);

/*
 * Restores the owners from `file`. If it was written in a boot other than `boot`, they become
 * orphans, whose locks are released. Returns an error message or NULL.
 */
const char *lock_log_read(struct lock_table *table, FILE *file, uint64_t boot);

/*
 * Appends the owner's present state. The owner is OWNER_SAVING until the line is written, and is
 * then scheduled. It must have an nlm_host.
 */
void lock_log_save(struct lock_owner *owner);

/* Records that `owner` is gone. Call it before lock_owner_free(). */
void lock_log_remove(struct lock_owner *owner);

/* Retries after a failed write. */
void lock_log_tick(struct lock_log *log, int64_t now);

/* Returns the errno of the last write, or 0. */
int lock_log_error(const struct lock_log *log);

/* Waits for the write in progress. Returns false, and frees nothing, if the disk is stuck. */
bool lock_log_close(struct lock_log *log);

#endif
