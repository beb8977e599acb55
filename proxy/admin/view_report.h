/* The reply to "view". nfsplus-status(1) describes its fields. Main thread. */
#ifndef PROXY_ADMIN_VIEW_REPORT_H
#define PROXY_ADMIN_VIEW_REPORT_H

#include <jansson.h>

#include "proxy/export/monitor.h"
#include "proxy/router/routing_view.h"

/* Only with `names` does it give the paths of what it has learned. */
json_t *view_report(struct routing_view *view, const struct monitor *monitor, bool with_paths,
		    int64_t now);

#endif
