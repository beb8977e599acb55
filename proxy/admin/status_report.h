/* The reply to "status". nfsplus-status(1) describes its fields. Main thread. */
#ifndef PROXY_ADMIN_STATUS_REPORT_H
#define PROXY_ADMIN_STATUS_REPORT_H

#include <jansson.h>

#include "proxy/export/monitor.h"
#include "proxy/front/front.h"
#include "proxy/locks/locks.h"

/* There is a monitor for each export. */
json_t *status_report(const struct service *service, struct monitor *const *monitors,
		      const struct locks *locks, int64_t started_at, int64_t now);

#endif
