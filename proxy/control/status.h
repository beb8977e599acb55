/* The reply to "status". nfsplus-status(1) describes its fields. Main thread. */
#ifndef PROXY_CONTROL_STATUS_H
#define PROXY_CONTROL_STATUS_H

#include <jansson.h>

#include "proxy/front/front.h"
#include "proxy/link/monitor.h"
#include "proxy/locks/locks.h"

/* There is a monitor for each export. */
json_t *status_report(const struct service *service, struct monitor *const *monitors,
		      const struct locks *locks, int64_t started_at, int64_t now);

#endif
