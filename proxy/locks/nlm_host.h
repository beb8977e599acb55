/* Over which link an export's locks are taken, and the upkeep of those connections. Main thread. */
#ifndef PROXY_LOCKS_NLM_HOST_H
#define PROXY_LOCKS_NLM_HOST_H

#include "proxy/locks/lock_table.h"

/* Makes it if need be. It lasts until a tick finds it unused. */
struct nlm_host *nlm_host_get(struct lock_table *table, uint32_t export_id,
			      const struct endpoints *endpoints);

/* Where a new holding belongs, or NULL while there is no such link. */
struct nlm_host *nlm_host_select(struct lock_table *table, uint32_t export_id);

/* Whether it is the one that nlm_host_select() gives. */
bool nlm_host_is_selected(const struct nlm_host *host);

/* Unless it is connected or connecting. */
void nlm_host_connect(struct nlm_host *host, int64_t now);

bool nlm_host_uses_link(const struct nlm_host *host, const struct monitored_link *mlink);

/* Whether the export's lock manager has answered in this run. */
bool nlm_host_has_answered(const struct nlm_host *host);

/* Has every lock there made sure of. */
void nlm_host_check_locks(struct nlm_host *host);

/* With `eager`, it connects before a lock is asked for, so that trouble shows early. */
void nlm_host_tick_all(struct lock_table *table, bool eager, int64_t now);

/* First the one, then lock_table_clear(), then the other. */
void nlm_host_close_all(struct lock_table *table);
void nlm_host_free_all(struct lock_table *table);

#endif
