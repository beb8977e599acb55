/*
 * The interface between the three parts of the monitor. Each part calls only those before it:
 * - monitor_link.c follows one link's health, schedules its checks and publishes the result.
 * - monitor_identity.c compares the roots that the links report, and admits or rejects each link.
 * - monitor.c owns the timer and the link table, and applies reloads.
 *
 * Only the main thread may call these functions.
 */
#ifndef PROXY_EXPORT_MONITOR_INTERNAL_H
#define PROXY_EXPORT_MONITOR_INTERNAL_H

#include "proxy/export/monitor.h"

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

/* Lets the link carry calls. Its check must be done. */
void monitor_link_admit(struct monitored_link *mlink, int64_t now);

/* These are the callbacks of the link's struct link_user. The first also runs its export check. */
void monitor_link_update(struct link_user *user, int64_t now);
struct link_peers monitor_link_get_peers(struct link_user *user, int64_t now);

/* Sets the link_user's settings from the export's config. */
void monitor_link_configure(struct monitored_link *mlink);

/* Tries to choose the identity of an export that has none yet. */
void monitor_identity_elect(struct monitor *monitor, int64_t now);

/* Updates monitor->identity_status, and admits or rejects the links that have reported a root. */
void monitor_identity_check(struct monitor *monitor, int64_t now);

/* Records an export check's PROBE_OK or PROBE_NO_EXPORT, and acts on it. */
void monitor_identity_handle_result(struct monitored_link *mlink, enum probe_result result,
				    int64_t now);

#endif
