/* The holdings as state_dir/locks.jsonl has them. doc/locks.md gives the format. Main thread. */
#ifndef PROXY_LOCKS_LOCK_LOG_H
#define PROXY_LOCKS_LOCK_LOG_H

#include <stdio.h>

#include "proxy/locks/lock_table.h"

/* Loads the holdings and sets desk->logbook. Says why on failure. It waits on the disk. */
bool lock_log_open(struct lock_table *table, const char *state_dir);

/* The loading alone. Holdings of another boot are only to be released. Returns a fault or NULL. */
const char *lock_log_read(struct lock_table *table, FILE *file, uint64_t boot);

/* The holding is busy until that is done, and is then poked. It must have a post. */
void lock_log_save(struct lock_owner *owner);

/* For a holding that is about to be freed. */
void lock_log_remove(struct lock_owner *owner);

#endif
