/*
 * Builds the JSON reply to "status", whose fields nfsplus-status(1) describes. /metrics is made
 * from the same report; metric_families.h says how to add a counter to both. Main thread only.
 */
#ifndef PROXY_ADMIN_STATUS_REPORT_H
#define PROXY_ADMIN_STATUS_REPORT_H

#include <jansson.h>

#include "proxy/export/monitor.h"
#include "proxy/front/front.h"
#include "proxy/locks/locks.h"

/* `monitors` has an entry for each export. */
json_t *status_report(const struct service *service, struct monitor *const *monitors,
		      const struct locks *locks, int64_t started_at, int64_t now);

#endif
