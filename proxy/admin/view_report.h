/*
 * Builds the reply to the "view" command from an export's routing view. nfsplus-status(1) describes
 * the fields. Only the main thread may call it.
 */
#ifndef PROXY_ADMIN_VIEW_REPORT_H
#define PROXY_ADMIN_VIEW_REPORT_H

#include <jansson.h>

#include "proxy/export/monitor.h"
#include "proxy/router/routing_view.h"
#include "proxy/tasks/rule_paths.h"

/* Only root may see the paths of learned subtrees, so they are null without `with_paths`. */
json_t *view_report(struct routing_view *view, const struct monitor *monitor,
		    const struct config *config, const struct rule_paths *rule_paths,
		    bool with_paths, int64_t now);

#endif
