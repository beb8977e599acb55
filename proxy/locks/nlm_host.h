/*
 * Chooses the link over which an export's locks are taken, and keeps an nlm_host connected for each
 * link in use. Main thread only.
 */
#ifndef PROXY_LOCKS_NLM_HOST_H
#define PROXY_LOCKS_NLM_HOST_H

#include "proxy/locks/lock_table.h"

/* Finds or creates an nlm_host. nlm_host_tick_all() frees it once it is unused. */
struct nlm_host *nlm_host_get(struct lock_table *table, uint32_t export_id,
			      const struct endpoints *endpoints);

/*
 * Returns the nlm_host for new locks on the export, or NULL if no suitable link is up. While any
 * lock is held, only links to the same node are suitable.
 */
struct nlm_host *nlm_host_select(struct lock_table *table, uint32_t export_id);

/* Starts to connect if a retry is due, and times out a silent connection. */
void nlm_host_connect(struct nlm_host *host, int64_t now);

bool nlm_host_uses_link(const struct nlm_host *host, const struct monitored_link *mlink);

/* Returns true if the export's lock manager has answered in this run, over any link. */
bool nlm_host_has_answered(const struct nlm_host *host);

/* Marks every lock on `host` as unchecked, so that it is verified against the NAS. */
void nlm_host_check_locks(struct nlm_host *host);

/*
 * Connects, audits and frees the nlm_hosts. With `eager`, each export is connected before any lock
 * is requested, so that problems show early.
 */
void nlm_host_tick_all(struct lock_table *table, bool eager, int64_t now);

/* To shut down, call these two with lock_table_clear() between them. */
void nlm_host_close_all(struct lock_table *table);
void nlm_host_free_all(struct lock_table *table);

#endif
