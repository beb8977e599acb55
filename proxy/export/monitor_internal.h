/*
 * The interface between the three parts of the monitor. Each part calls only those before it:
 * - monitor_link.c probes one link, updates its health and publishes the result.
 * - monitor_identity.c compares the roots that the links report, and admits or rejects each link.
 * - monitor.c owns the timer and the link table, and applies reloads.
 *
 * Only the main thread may call these functions.
 */
#ifndef PROXY_EXPORT_MONITOR_INTERNAL_H
#define PROXY_EXPORT_MONITOR_INTERNAL_H

#include "proxy/export/monitor.h"

/* How many enabled links are up, and how many of them pass health_is_steady(). */
struct link_counts {
	int up, steady;
};

/* Returns false if the link's entry in the link table is free. */
static inline bool
monitor_link_is_active(const struct monitored_link *mlink)
{
	return mlink->entry->server != NULL;
}

static inline bool
monitor_link_mount_refused(const struct monitored_link *mlink)
{
	return mlink->refusal.text[0] != '\0';
}

/* Returns whether the last export check found another identity, or no export. */
static inline bool
monitor_link_root_differs(const struct monitored_link *mlink)
{
	return mlink->root_status == ROOT_DIFFERENT || mlink->root_status == ROOT_NO_EXPORT;
}

/* Copies the link's state to the shared struct link for the workers, and logs any change. */
void monitor_link_publish(struct monitored_link *mlink);

/* Adds the link to `counts` if `sign` is 1, or subtracts the link if `sign` is -1. */
void monitor_link_count(struct link_counts *counts, const struct monitored_link *mlink, int sign,
			int64_t now);

/* Updates the link's health and `counts`, and runs its prober. */
void monitor_link_tick(struct monitored_link *mlink, struct link_counts *counts, int64_t now);

/* Sets the prober's TLS context and expected name from the export's config. */
void monitor_link_set_tls_peer(struct monitored_link *mlink);

/* Applies a reload's TLS settings to a link that existed before the reload. */
void monitor_link_reload_tls(struct monitored_link *mlink, int64_t now);

/* Tries to choose the identity of an export that has none yet. */
void monitor_identity_elect(struct monitor *monitor, int64_t now);

/* Updates monitor->identity_status, and admits or rejects the links that have reported a root. */
void monitor_identity_check(struct monitor *monitor, int64_t now);

/* Records a prober's PROBE_EXPORT_FOUND or PROBE_NO_EXPORT, and acts on it. */
void monitor_identity_handle_result(struct monitored_link *mlink, enum probe_result result,
				    int64_t now);

#endif
