/*
 * Chooses the link over which an export's locks are taken, keeps an nlm_host for each link in use,
 * and audits its locks. Main thread only.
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

/* Returns true unless the link or the lock manager is down. The connection may be closed. */
bool nlm_host_is_up(const struct nlm_host *host);

/*
 * Returns true if a call can be sent now. Otherwise it starts to connect, and the owners that have
 * work to do run when that ends. Any call but an audit keeps the connection open for a while.
 */
bool nlm_host_connect(struct nlm_host *host, bool for_audit, int64_t now);

bool nlm_host_uses_link(const struct nlm_host *host, const struct monitored_link *mlink);

/* Returns true if the export's lock manager has answered in this run, over any link. */
bool nlm_host_has_answered(const struct nlm_host *host);

/* Marks every lock on `host` as unchecked, so that it is verified against the NAS. */
void nlm_host_check_locks(struct nlm_host *host);

/*
 * Connects, audits and frees the nlm_hosts. With `eager`, each lock manager is tried before any
 * lock is requested, so that problems show early.
 */
void nlm_host_tick_all(struct lock_table *table, bool eager, int64_t now);

/* To shut down, call these two with lock_table_clear() between them. */
void nlm_host_close_all(struct lock_table *table);
void nlm_host_free_all(struct lock_table *table);

#endif
